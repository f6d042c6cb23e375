use std::fs;

use super::{oracle, scene};

#[test]
fn what_cannot_apply_is_refused_before_anything_starts() {
    let scene = scene("", "");
    for flags in [&["--local"][..], &["--no-confirm"], &["--max-evaluations", "2"], &["--command", "true"]] {
        assert!(oracle(&scene, flags).exited(2).stderr.contains(&format!("{} cannot apply", flags[0])));
    }
    assert!(scene.call(&["score", "task", "task/instruction.md"]).exited(2).stderr.contains("no file can be scored"));
    fs::remove_dir_all(scene.path("task/solution")).unwrap();
    assert!(oracle(&scene, &[]).exited(2).stderr.contains("has none"));
    scene.write("task/task.toml", "[environment]\ndocker_image = 'any'");
    assert!(scene.run_command("true", &[]).exited(2).stderr.contains("--grant network"));
    assert!(!scene.path("run").exists());
}
