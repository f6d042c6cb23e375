use super::scene;

#[test]
fn an_agents_own_files_are_there_and_not_even_root_can_change_them() {
    let scene = scene("", "");
    scene.write("mine/solve", "#!/bin/sh\n[ $(id -u) = 0 ] && ! touch /agent/solve && echo 42 > /app/answer\n");
    let flags = ["--agent-files", "mine", "--grant", "root"];
    assert_eq!(scene.run_command("/agent/solve", &flags).completed("finished")["final_score"], 1.0);
}
