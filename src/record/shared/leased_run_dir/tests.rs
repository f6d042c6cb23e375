use std::io::Write;
use std::time::Duration;

use super::*;

const PATH: &str = "task/agent/1";

fn join(out: &Path) -> Arc<WorkerRegistration> {
    Arc::new(WorkerRegistration::join(out, Duration::from_secs(600)).unwrap())
}

fn entered(registration: &Arc<WorkerRegistration>) -> LeasedRunDir {
    let workplace = LeasedRunDir::take(registration, PATH).unwrap().unwrap();
    workplace.enter().unwrap();
    workplace
}

/// As when its host cannot be reached.
fn silence(registration: &WorkerRegistration) {
    let file = fs::File::open(registration.dir.join(".workers").join(&registration.id)).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
}

#[test]
fn of_many_who_reach_for_a_lease_at_once_one_gets_it() {
    let out = tempfile::tempdir().unwrap();
    let workers: Vec<_> = (0..8).map(|_| join(out.path())).collect();
    let take_all = |worker| (0..50).flat_map(|key| Lease::take(worker, &key.to_string()).unwrap()).collect::<Vec<_>>();
    let leases: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = workers.iter().map(|worker| scope.spawn(move || take_all(worker))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(leases.len(), 50);
    drop(leases);
    assert_eq!(take_all(&workers[0]).len(), 50);
}

#[test]
fn nothing_that_a_replaced_worker_writes_reaches_the_trial() {
    let out = tempfile::tempdir().unwrap();
    let (old, new, place) = (join(out.path()), join(out.path()), out.path().join(PATH));
    let first = entered(&old);
    fs::create_dir_all(first.dir().join("workspace")).unwrap();
    fs::write(first.dir().join("workspace/notes"), "kept").unwrap();
    symlink("/etc/passwd", first.dir().join("workspace/link")).unwrap();
    let mut log = fs::File::create(first.dir().join(name::EVENTS)).unwrap();
    log.write_all(b"before").unwrap();
    assert!(LeasedRunDir::take(&new, PATH).unwrap().is_none());

    silence(&old);
    let second = entered(&new);
    log.write_all(b" and after").unwrap();
    fs::create_dir_all(first.dir().join("workspace")).unwrap();
    fs::write(first.dir().join("workspace/notes"), "spoilt").unwrap();
    assert!(first.lease.is_lost() && !first.leave().unwrap());
    assert!(second.leave().unwrap() && LeasedRunDir::is_at_rest(&place));
    let read = |name| fs::read_to_string(place.join(name)).unwrap();
    assert_eq!([read(name::EVENTS), read("workspace/notes")], ["before", "kept"]);
    assert_eq!(place.join("workspace/link").read_link().unwrap(), Path::new("/etc/passwd"));
}

#[test]
fn a_trial_survives_a_death_at_any_step_of_its_handover() {
    type Step = fn(&mut LeasedRunDir);
    let steps: [Step; 5] = [
        |_| {},
        |workplace| workplace.gather().unwrap(),
        |workplace| workplace.link().unwrap(),
        |workplace| assert!(workplace.lease.give_back().unwrap()),
        |workplace| fs::remove_file(workplace.place()).unwrap(),
    ];
    for done in 1..=steps.len() {
        let out = tempfile::tempdir().unwrap();
        let (old, new, place) = (join(out.path()), join(out.path()), out.path().join(PATH));
        fs::create_dir_all(&place).unwrap();
        fs::write(place.join(name::EVENTS), "ours").unwrap();
        let mut first = LeasedRunDir::take(&old, PATH).unwrap().unwrap();
        steps[..done].iter().for_each(|step| step(&mut first));
        silence(&old);
        assert!(entered(&new).leave().unwrap() && LeasedRunDir::is_at_rest(&place), "after {done} steps");
        assert_eq!(fs::read_to_string(place.join(name::EVENTS)).unwrap(), "ours", "after {done} steps");
    }
}
