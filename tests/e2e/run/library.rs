//! The public Rust API.

use std::time::Duration;

use sandbox::{ErrorKind, Status, Trial};

use crate::support::Scene;

#[tokio::test]
async fn a_program_can_score_run_read_and_resume() {
    let scene = Scene::new();
    let trial = Trial::new(scene.path("task")).command("echo 4 > solution.txt").out(scene.path("run"));
    assert_eq!(trial.score(None).await.unwrap().valid_score(), Some(1.0));
    // On a task of its own, as a program with many trials would have it.
    let summary = tokio::spawn(trial.clone().run()).await.unwrap().unwrap();
    assert_eq!((summary.status, summary.final_score), (Status::Completed, Some(4.0)));
    let read = sandbox::read_summary(scene.path("run")).unwrap();
    assert_eq!((read.final_score, &read.ended_at), (summary.final_score, &summary.ended_at));
    assert_eq!(sandbox::resume(scene.path("run")).await.unwrap(), read);
    assert_eq!(trial.run().await.unwrap_err().kind(), ErrorKind::Usage);
}

#[tokio::test]
async fn values_that_the_flags_refuse_are_refused() {
    let scene = Scene::new();
    let trial = || Trial::new(scene.path("task")).command("true").out(scene.path("run"));
    let wrong_images = [trial().image("two words"), trial().base_image("a\nb"), trial().image("a").base_image("b")];
    for trial in &wrong_images {
        assert_eq!(trial.score(None).await.unwrap_err().kind(), ErrorKind::Usage, "{trial:?}");
    }
    let wrong_budgets = [trial().turns(0), trial().timeout(Duration::ZERO), trial().timeout(Duration::MAX)];
    for trial in wrong_images.into_iter().chain(wrong_budgets) {
        assert_eq!(trial.run().await.unwrap_err().kind(), ErrorKind::Usage);
        assert!(!scene.path("run").exists());
    }
}
