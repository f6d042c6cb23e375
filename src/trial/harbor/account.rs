//! The users who run a Harbor task's agent and its tests.

use crate::domain::harbor::names_root;
use crate::domain::{Error, Result, container_layout, text};
use crate::runtime::User;

#[derive(Debug, Clone, PartialEq)]
pub struct Account {
    pub user: User,
    pub name: String,
    pub home: String,
    /// Whether this user runs where Harbor would have used root.
    pub replaces_root: bool,
}

impl Account {
    /// Looks up a user, written as after a Dockerfile's `USER`. Without `may_be_root`, uid 1000 replaces root.
    pub fn find(wanted: &str, passwd: &str, groups: &str, may_be_root: bool) -> Result<Self> {
        let (name, group) = wanted.split_once(':').map_or((wanted, None), |(name, group)| (name, Some(group)));
        let unknown = || {
            Error::environment(format!("the image has no user `{}` for the task", text::one_line(wanted, 60)))
                .with_mend("create it in the Dockerfile, or change `user` in task.toml")
        };
        let row = row_of(passwd, name);
        let field = |index: usize| row.as_ref().and_then(|row| row.get(index).copied());
        let uid = if names_root(name) { 0 } else { field(2).unwrap_or(name).parse().map_err(|_| unknown())? };
        let gid = match group {
            Some(group) => row_of(groups, group).map_or(group, |row| row[2]).parse().map_err(|_| unknown())?,
            None => field(3).and_then(|gid| gid.parse().ok()).unwrap_or(uid),
        };
        let home = field(5).filter(|home| home.starts_with("/home/")).unwrap_or(container_layout::AGENT_HOME);
        let (user, name, home) = match uid {
            0 if may_be_root => (User::of(0), "root", "/root"),
            0 => (User::of(1000), "agent", container_layout::AGENT_HOME),
            container_layout::GUEST_UID => {
                return Err(Error::environment(format!("the task's user has our own uid, {uid}")));
            }
            _ => (User { uid, gid }, field(0).unwrap_or("agent"), home.trim_end_matches('/')),
        };
        Ok(Self { user, name: name.into(), home: home.into(), replaces_root: user.uid != uid })
    }

    pub fn is_root(&self) -> bool {
        self.user.uid == 0
    }
}

/// Returns the fields of the line in a passwd or group file that has this name or number.
fn row_of<'a>(file: &'a str, key: &str) -> Option<Vec<&'a str>> {
    let mut rows = file.lines().map(|line| line.split(':').collect::<Vec<_>>());
    rows.find(|row| row.len() > 2 && (row[0] == key || row[2] == key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_other_name_for_root_gets_past_the_grant() {
        let passwd = "toor:x:0:0::/root:/bin/sh\nann:x:1200:1300::/home/ann:/bin/sh";
        let find = |wanted| Account::find(wanted, passwd, "staff:x:50:", false);
        for wanted in ["", "root", "0:0", "00", "toor"] {
            assert_eq!(find(wanted).unwrap().user, User::of(1000), "{wanted}");
        }
        assert_eq!(find("ann").unwrap().user, User { uid: 1200, gid: 1300 });
        assert_eq!(find("1200:staff").unwrap().user, User { uid: 1200, gid: 50 });
        assert!(find("bob").is_err() && find("60000").is_err());
    }
}
