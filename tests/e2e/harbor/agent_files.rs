use super::scene;

#[test]
fn an_agents_own_files_are_there_and_not_even_root_can_change_the_stored_ones() {
    let scene = scene("", "");
    let program = "#!/bin/sh\n[ $(id -u) = 0 ] && echo 42 > /app/answer; echo exit >> /agent/solve\n";
    scene.write("mine/solve", program);
    let flags = ["--agent-files", "mine", "--grant", "root"];
    assert_eq!(scene.run_command("/agent/solve", &flags).completed("finished")["final_score"], 1.0);
    assert_eq!([scene.read("mine/solve"), scene.read("run/agent_files/solve")], [program; 2]);
}
