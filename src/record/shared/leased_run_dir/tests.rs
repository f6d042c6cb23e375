use std::io::Write;
use std::time::Duration;

use super::*;

const PATH: &str = "task/agent/1";

fn join(out: &Path) -> Arc<WorkerRegistration> {
    Arc::new(WorkerRegistration::join(out, Duration::from_secs(600)).unwrap())
}

fn entered(registration: &Arc<WorkerRegistration>) -> LeasedRunDir {
    let run_dir = LeasedRunDir::take(registration, PATH).unwrap().unwrap();
    run_dir.enter().unwrap();
    run_dir
}

/// Makes a worker look silent, as when its host cannot be reached.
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
    fs::write(first.dir().join(name::DEBUG_LOG), "logged").unwrap();
    let mut log = fs::File::create(first.dir().join(name::EVENTS)).unwrap();
    log.write_all(b"before").unwrap();
    assert!(LeasedRunDir::take(&new, PATH).unwrap().is_none());

    silence(&old);
    let second = entered(&new);
    log.write_all(b" and after").unwrap();
    fs::create_dir_all(first.dir().join("workspace")).unwrap();
    fs::write(first.dir().join("workspace/notes"), "spoilt").unwrap();
    assert!(first.lease.is_lost() && !first.leave().unwrap());
    assert!(second.leave().unwrap() && LeasedRunDir::is_in_place(&place));
    let read = |name| fs::read_to_string(place.join(name)).unwrap();
    assert_eq!([read(name::EVENTS), read(name::DEBUG_LOG), read("workspace/notes")], ["before", "logged", "kept"]);
    assert_eq!(place.join("workspace/link").read_link().unwrap(), Path::new("/etc/passwd"));
}

#[test]
fn a_trial_survives_a_death_at_any_step_of_its_handover() {
    type Step = fn(&mut LeasedRunDir);
    let steps: [Step; 5] = [
        |_| {},
        |run_dir| run_dir.fetch_trial().unwrap(),
        |run_dir| run_dir.link_from_place().unwrap(),
        |run_dir| assert!(run_dir.lease.give_back().unwrap()),
        |run_dir| fs::remove_file(run_dir.place()).unwrap(),
    ];
    for done in 1..=steps.len() {
        let out = tempfile::tempdir().unwrap();
        let (old, new, place) = (join(out.path()), join(out.path()), out.path().join(PATH));
        fs::create_dir_all(&place).unwrap();
        fs::write(place.join(name::EVENTS), "ours").unwrap();
        let mut first = LeasedRunDir::take(&old, PATH).unwrap().unwrap();
        steps[..done].iter().for_each(|step| step(&mut first));
        silence(&old);
        assert!(entered(&new).leave().unwrap() && LeasedRunDir::is_in_place(&place), "after {done} steps");
        assert_eq!(fs::read_to_string(place.join(name::EVENTS)).unwrap(), "ours", "after {done} steps");
    }
}

#[test]
fn a_trial_that_is_being_resumed_by_hand_gathers_no_lease_files() {
    let out = tempfile::tempdir().unwrap();
    let (old, new) = (join(out.path()), join(out.path()));
    let first = entered(&old);
    fs::create_dir(first.dir()).unwrap();
    let resumed_log = fs::File::create(first.dir().join(name::EVENTS)).unwrap();
    resumed_log.lock().unwrap();
    let leases = first.lease.folder.clone();
    drop((first, old));

    let before = leases.read_dir().unwrap().count();
    for _ in 0..3 {
        assert!(LeasedRunDir::take(&new, PATH).unwrap().is_none());
    }
    assert_eq!(leases.read_dir().unwrap().count(), before);
    resumed_log.unlock().unwrap();
    assert!(entered(&new).dir().join(name::EVENTS).exists());
}
