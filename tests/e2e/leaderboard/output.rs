use super::*;

#[test]
fn text_stays_text() {
    let scene = Scene::new();
    let name = "=SUM(1,\"2\") | <b>[x](http://y)\n\x1b[2J";
    store(&scene, "t/a/1", json!({"entrant": name, "task": "@t", "final_score": -9, "metrics": {"a,b": -1}}));
    let csv = printed(&scene, &["--format", "csv", "--rows", "trials"]);
    assert!(csv.contains(",\"metric.a,b\"\n'@t,\"'=SUM(1,\"\"2\"\") | <b>[x](http://y)\n\\u{1b}[2J\",1,"), "{csv}");
    assert!(csv.ends_with(",-1.0\n"), "{csv}");
    assert!(printed(&scene, &["--format", "csv"]).contains("\n1,false,\"'=SUM"));
    let markdown = printed(&scene, &["--format", "markdown"]);
    assert!(markdown.contains(r#"| =SUM(1,"2") \| &lt;b&gt;\[x\](http\://y) \\u{1b}\[2J |"#), "{markdown}");
    assert!(!printed(&scene, &[]).contains('\x1b'));
    assert_eq!(board(&scene, &[])["entrants"][0]["name"], name);
}
