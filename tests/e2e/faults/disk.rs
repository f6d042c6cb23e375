//! `environment.disk`, and the host's own disk filling.

use std::fs::{self, File};
use std::io;

use serde_json::json;

use super::root::SmallDisk;
use super::{assert_resumes, halfway, release, until_waiting};
use crate::support::Scene;

#[track_caller]
fn assert_passes_limit(scene: &Scene, filling: &str) {
    let summary = scene.run_command(&format!("echo 4 > solution.txt; {filling}"), &[]).completed("disk_limit");
    assert_eq!(summary["final_score"], 4.0);
    assert_eq!(scene.read("run/best.txt"), "4\n");
}

fn limited() -> Scene {
    let scene = Scene::new();
    scene.task(json!({"environment": {"disk": "16m"}}));
    scene
}

/// Holds the run, and has room beside it for someone else's files.
pub fn shared_disk(scene: &Scene) -> SmallDisk {
    let disk = SmallDisk::mount(scene.path("disk"), "size=32m");
    fs::create_dir(scene.path("disk/run")).unwrap();
    std::os::unix::fs::symlink("disk/run", scene.path("run")).unwrap();
    disk
}

pub fn fill(scene: &Scene, name: &str) {
    let filled = io::copy(&mut io::repeat(1), &mut File::create(scene.path(name)).unwrap());
    assert_eq!(filled.unwrap_err().kind(), io::ErrorKind::StorageFull);
}

#[test]
fn both_mounts_count_towards_the_limit() {
    assert_passes_limit(&limited(), "head -c 10M /dev/zero | tee big > ~/big; sleep 600");
}

#[test]
fn the_containers_own_files_count_towards_the_limit() {
    assert_passes_limit(&limited(), "head -c 32M /dev/zero > /tmp/big; sleep 600");
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_deleted_file_that_is_still_open_counts_towards_the_limit() {
    for path in ["big", "/tmp/big"] {
        assert_passes_limit(&limited(), &format!("exec 3> {path}; rm {path}; head -c 32M /dev/zero >&3; sleep 600"));
    }
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn an_agent_that_passes_its_limit_and_fills_the_hosts_disk_is_scored() {
    for filling in ["cat /dev/zero > big; yes", "split -a 6 -b 64k /dev/zero; yes"] {
        let scene = limited();
        let _disk = SmallDisk::mount(scene.path("run"), "size=32m");
        assert_passes_limit(&scene, filling);
    }
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_host_with_less_space_or_inodes_than_the_limit_is_at_fault_and_keeps_the_agents_work() {
    for (options, filling) in [
        ("size=32m", "head -c 28M /dev/zero > big/file"),
        ("size=32m", "cat /dev/zero > big/file"),
        ("size=16m", "split -a 6 -b 64k /dev/zero big/"),
        ("size=256m,nr_inodes=2000", "seq -f big/%g 3000 | xargs touch"),
    ] {
        let scene = Scene::new();
        let _disk = SmallDisk::mount(scene.path("run"), options);
        let line = format!("[ -e begun ] && exit; touch begun; echo 4 > solution.txt; mkdir big; {filling}; sleep 600");
        let summary = scene.run_command(&line, &[]).ended("environment_failed", 3);
        assert!(summary["error"].as_str().unwrap().contains("free some space"), "{filling}: {summary}");
        fs::remove_dir_all(scene.path("run/workspace/big")).unwrap();
        assert_eq!(super::resume(&scene, &[]).completed("finished")["final_score"], 4.0, "{filling}");
    }
}

#[test]
fn a_disk_that_someone_else_fills_is_the_machines_failure() {
    let scene = Scene::new();
    let _disk = shared_disk(&scene);
    let running = halfway(&scene, &[]);
    fill(&scene, "disk/other");
    let summary = running.finish().ended("environment_failed", 3);
    assert!(summary["error"].as_str().unwrap().contains("free some space"), "{summary}");
    assert_eq!(scene.json("run/run_summary.json")["status"], "environment_failed");
    super::resume(&scene, &[]).exited(3);
    fs::remove_file(scene.path("disk/other")).unwrap();
    assert_resumes(&scene);
}

#[test]
fn an_agent_that_could_not_write_for_a_full_disk_has_not_had_its_chance() {
    let scene = Scene::new();
    let _disk = shared_disk(&scene);
    let line = "touch waiting; until [ -e go ]; do sleep 0.01; done; head -c 4M /dev/zero > work; rm work";
    let mut running = scene.start_command(line, &[]);
    until_waiting(&scene, &mut running);
    fill(&scene, "disk/other");
    // Room for our few lines, and none for the agent's work.
    let other = File::options().write(true).open(scene.path("disk/other")).unwrap();
    other.set_len(other.metadata().unwrap().len() - (256 << 10)).unwrap();
    release(&scene);
    running.finish().ended("environment_failed", 3);
}
