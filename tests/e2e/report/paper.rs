//! Tables and figures for a paper, compiled by LaTeX and read back from the PDF.

use std::process::Command;

use serde_json::json;

use crate::leaderboard::store;
use crate::support::{Running, Scene, assert_says};

fn output(scene: &Scene, line: &[&str]) -> String {
    let mut command = Command::new(line[0]);
    command.args(&line[1..]).current_dir(scene.path("")).env("HOME", scene.path("home"));
    Running::start(command).finish().exited(0).stdout.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Compiles `body` on a wide page, and returns the text of the PDF.
fn compiled(scene: &Scene, body: &str) -> String {
    let preamble =
        "\\documentclass{article}\\usepackage{booktabs,graphicx}\\pdfpagewidth=200cm\\setlength{\\paperwidth}{200cm}";
    scene.write("paper.tex", &format!("{preamble}\\begin{{document}}\n{body}\n\\end{{document}}\n"));
    output(scene, &["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]);
    output(scene, &["pdftotext", "-raw", "paper.pdf", "-"])
}

#[test]
fn a_latex_table_compiles_and_prints_every_name_as_it_is() {
    let scene = Scene::new();
    let names =
        ["\\input{missing} 50% & #1 $x", "[2pt] a--b <c>|", "* ~^_\" \\end{tabular}", "Zoë 模型 \u{202e}\n^^5c"];
    for (at, name) in names.iter().enumerate() {
        for repeat in [1, 2] {
            let changes = json!({"entrant": name, "task": "[t] & \\\\", "final_score": 2 + at + repeat});
            store(&scene, &format!("t/{at}/{repeat}"), changes);
        }
    }
    let latex = |flags: &[&str]| {
        scene.call(&[&["leaderboard", "out", "--format", "latex"], flags].concat()).exited(0).stdout.clone()
    };
    let table = latex(&[]);
    assert_says(&table, &["\\toprule", "\\midrule", "\\bottomrule"]);
    assert_says(
        &compiled(&scene, &table),
        &[
            "\\input{missing} 50% & #1 $x",
            "[2pt] a--b <c>|",
            "\\end{tabular}",
            "[U+6A21][U+578B]",
            "3.5 (sd 0.71, n=2)",
        ],
    );
    assert_says(&compiled(&scene, &latex(&["--rows", "trials"])), &["completed"]);
}

#[test]
fn each_plot_is_a_grey_svg_and_a_pdf_of_one_column_with_its_font() {
    let scene = Scene::new();
    scene.task(json!({"name": "../a <task>", "reference_score": 10}));
    let agents = json!([{"name": "low & <slow>", "command": "echo 2 > solution.txt"}, {"name": "high", "command": "echo 9 > solution.txt"}]);
    Running::start(super::sweep(&scene, agents)).finish().exited(0);
    let written = scene.call(&["report", "out", "--figures", "figures", "--json"]).exited(0).json();
    let names = ["ranking.pdf", "ranking.svg", "_.._a__task_-by-time.pdf", "_.._a__task_-by-time.svg"];
    assert_eq!(written["figures"], json!(names.map(|name| format!("figures/{name}"))));
    for [pdf, svg] in [[0, 1], [2, 3]].map(|pair| pair.map(|at| format!("figures/{}", names[at]))) {
        assert_says(&output(&scene, &["pdfinfo", &pdf]), &["Page size: 240 x"]);
        assert_says(&output(&scene, &["pdffonts", &pdf]), &["DejaVuSans", "yes yes"]);
        assert_says(&output(&scene, &["pdftotext", &pdf, "-"]), &["low & <slow>", "high"]);
        let svg = scene.read(&svg);
        let colours = svg.split(": #").skip(1).map(|rest| rest.split(';').next().unwrap());
        assert!(
            colours.clone().count() > 3 && colours.into_iter().all(|it| it == it[..it.len() / 3].repeat(3)),
            "{svg}"
        );
    }
    assert_says(&compiled(&scene, "\\includegraphics{figures/ranking}"), &["mean normalised score"]);
}
