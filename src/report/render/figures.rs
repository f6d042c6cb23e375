//! The page's plots as SVG files for a paper: one column wide, in black and grey, each with its own legend.

use std::collections::HashSet;

use maud::{Markup, PreEscaped, html};

use super::plot::{self, Plot};
use super::{curves, ranking, tuning};
use crate::domain::text;
use crate::leaderboard::names::shorten;
use crate::leaderboard::{Entrant, Measure};
use crate::report::model::{BoardPage, Content, Page, Ranking};

const STYLE: &str = include_str!("figure.css");
/// The width of a column in a two-column paper, in points.
const COLUMN_POINTS: f64 = 240.0;
/// The height of a line of text, and the width of a digit, in the plot's units.
const LINE: f64 = 23.0;
const DIGIT: f64 = 11.0;
const MAX_NAME_CHARACTERS: usize = 34;
const MAX_RANKED_ENTRANTS: usize = 30;

/// A line of a legend: the mark that stands for a series, and its name.
pub type Key = (Markup, String);

/// Returns the name and the SVG of each plot of the page. No two names differ only in case.
pub fn all(page: &Page) -> Vec<(String, String)> {
    let mut figures = match &page.content {
        Content::Trial { trial, curve } => {
            let note = trial.summary.has(crate::domain::Flag::Scripted).then(|| (Markup::default(), "scripted".into()));
            of_plots("best", curves::plots(&[(0, std::slice::from_ref(curve))]), note.as_slice())
        }
        Content::Board(board) => of_board(board),
        Content::Tuning(page) => of_plots("score", tuning::plot(&page.rounds), &tuning::legend()),
    };
    let mut taken = HashSet::new();
    for (name, _) in &mut figures {
        let mut names = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
        *name = names.find(|name| taken.insert(name.to_lowercase())).unwrap_or_default();
    }
    figures
}

fn of_board(board: &BoardPage) -> Vec<(String, String)> {
    let mut figures = Vec::from_iter(of_ranking(&board.ranking).map(|svg| ("ranking".to_owned(), svg)));
    for task in &board.progress.plots {
        for plot in curves::plots(&curves::styled(task)) {
            let key = |style: &usize| (plot::line_mark(*style), name(&board.ranking.entrants[*style]));
            let legend: Vec<_> = plot.styles.iter().map(key).collect();
            figures.extend(of_plots(&text::file_name(&task.task), [plot], &legend));
        }
    }
    figures
}

fn name(entrant: &Entrant) -> String {
    // XML allows neither of these characters.
    let name = shorten(&entrant.name, MAX_NAME_CHARACTERS).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    if entrant.scripted { name + " (scripted)" } else { name }
}

fn of_plots(subject: &str, plots: impl IntoIterator<Item = Plot>, legend: &[Key]) -> Vec<(String, String)> {
    let figure = |plot: Plot| {
        let left = plot::LEFT - 8.0 - DIGIT * plot.label_characters as f64 - LINE - 4.0;
        let (middle, top_of_legend) = (plot::WIDTH.midpoint(plot::LEFT), plot::HEIGHT + 10.0);
        let content = html! {
            (plot.content)
            text x=(middle) y=(plot::HEIGHT) { (plot.x_name) }
            text transform={"translate(" (left + 16.0) " " (plot::HEIGHT / 2.0 - 18.0) ") rotate(-90)"} { (plot.title) }
            @for (at, (mark, name)) in legend.iter().enumerate() {
                g transform={"translate(" (left + 4.0) " " (top_of_legend + LINE * (at as f64 + 0.25)) ")"} {
                    g transform="scale(1.6 1)" { (mark) }
                    text.start x="50" y="11" { (name) }
                }
            }
        };
        let bottom = top_of_legend + LINE * legend.len() as f64 + 4.0;
        (format!("{subject}-by-{}", plot.x_measure), svg([left, -4.0, plot::WIDTH + 8.0, bottom], content))
    };
    plots.into_iter().map(figure).collect()
}

/// Draws each ranked entrant's total, with its interval, below its name.
fn of_ranking(ranking: &Ranking) -> Option<String> {
    let scale = ranking::scale(ranking, 24.0, plot::WIDTH - 24.0);
    let totals = ranking.entrants.iter().filter_map(|entrant| Some((entrant, ranking::total(ranking, entrant)?)));
    let totals: Vec<_> = totals.take(MAX_RANKED_ENTRANTS).collect();
    let measure = match ranking.ranked_by.filter(|_| !totals.is_empty())? {
        Measure::Mean => "mean normalised score",
        Measure::MeanRank => "mean rank (lower is better)",
    };
    let floor = 2.0 * LINE * totals.len() as f64;
    let content = html! {
        @for (value, label) in scale.ticks() {
            path.rule d={"M" (scale.at(value)) " 0V" (floor + 4.0)} {}
            text x=(scale.at(value)) y=(floor + LINE) { (label) }
        }
        path.axis d={"M24 " (floor) "H" (plot::WIDTH - 24.0)} {}
        text x=(plot::WIDTH / 2.0) y=(floor + 2.0 * LINE) { (measure) }
        @for (at, (entrant, total)) in totals.iter().enumerate() {
            g transform={"translate(0 " (LINE * (2 * at + 1) as f64) ")"} {
                text.start x="2" y="-4" { (entrant.show_rank()) " " (name(entrant)) }
                (ranking::error_bar(&scale, *total, 0))
            }
        }
    };
    Some(svg([0.0, 0.0, plot::WIDTH + 20.0, floor + 2.4 * LINE], content))
}

fn svg([left, top, right, bottom]: [f64; 4], content: Markup) -> String {
    let (width, height) = (right - left, bottom - top);
    let svg = html! {
        svg xmlns="http://www.w3.org/2000/svg" width={(COLUMN_POINTS) "pt"}
            height={((COLUMN_POINTS * height / width).ceil()) "pt"} viewBox={(left) " " (top) " " (width) " " (height)} {
            style { (PreEscaped(STYLE)) }
            (content)
        }
    };
    svg.into_string()
}
