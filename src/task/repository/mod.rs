//! Everything that needs git: a repository's seed, the patches against it, the agent's checkout, and the new branch.

mod branch;
mod checkout;
mod git;
pub(crate) mod patch;
mod seed;
mod status;
#[cfg(test)]
mod tests;

pub(crate) use self::branch::commit_on_new_branch;
pub(crate) use self::checkout::check_out;
pub(crate) use self::git::Objects;
pub(crate) use self::seed::load;
pub(crate) use self::status::{left_out, uncommitted};
