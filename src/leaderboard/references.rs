//! Gives the pools the reference scores of `--references`, or else those that their sweep names.

use super::pools::Pool;
use super::trials::Stored;
use crate::domain::{Error, Reference, References, Result};

/// Sets the references. One that is `given` and can be no anchor is an error. A sweep's gets a note, so that what is
/// stored can always be ranked.
pub fn apply(pools: &mut [Pool], stored: &Stored, given: &References) -> Result<Vec<String>> {
    let (mut notes, mut faults) = (Vec::new(), Vec::new());
    for pool in pools {
        let own = given.0.get(&pool.task.name);
        let Some(reference) = own.or_else(|| of_sweep(pool, stored)) else { continue };
        match reference.check(&pool.task.label, &pool.rules) {
            Ok(()) => pool.set_reference(reference.score),
            Err(error) if own.is_some() => faults.push(error),
            Err(error) => notes.push(format!("A reference is not used: {}.", error.cause())),
        }
    }
    faults.into_iter().reduce(Error::and).map_or(Ok(notes), Err)
}

/// Returns the reference that the first of the pool's sweeps to name one has for its task.
fn of_sweep<'a>(pool: &Pool, stored: &'a Stored) -> Option<&'a Reference> {
    let mut sweeps =
        pool.trials.iter().filter_map(|index| stored.sweeps.get(stored.trials[*index].path.ancestors().nth(3)?));
    sweeps.find_map(|sweep| sweep.references.0.get(&pool.task.name))
}
