//! The plots of the best score so far, against time and against tokens.

use std::slice;

use maud::{Markup, html};

use super::parts;
use super::plot::{self, Frame, Plot};
use crate::domain::{Direction, Flag};
use crate::leaderboard::Entrant;
use crate::record::Moment;
use crate::report::model::{Curve, Progress, TaskPlot, short_name};

/// The number of trials up to which a plot draws each one. With more, it draws only the medians.
const MAX_SINGLE_LINES: usize = 40;
/// The number of places along the x axis at which a median is taken.
const SAMPLES: u32 = 200;

/// What the x axis of a plot measures.
struct Axis {
    measure: &'static str,
    spent: fn(Moment) -> f64,
    /// The units, largest first. Each has the least extent that it suits, its size and its name.
    units: [(f64, f64, &'static str); 3],
}

const TIME: Axis = Axis {
    measure: "time",
    spent: |moment| moment.seconds,
    units: [
        (7200.0, 3600.0, "agent's time, hours"),
        (120.0, 60.0, "agent's time, minutes"),
        (0.0, 1.0, "agent's time, seconds"),
    ],
};

const TOKENS: Axis = Axis {
    measure: "tokens",
    spent: |moment| moment.tokens as f64,
    units: [(2e6, 1e6, "tokens, millions"), (2e3, 1e3, "tokens, thousands"), (0.0, 1.0, "tokens")],
};

/// The number of a style, and the curves that are drawn in it.
type StyledCurves<'a> = (usize, &'a [Curve]);

pub fn of_trial(curve: &Curve) -> Markup {
    pair(&[(0, slice::from_ref(curve))])
}

pub fn section(progress: &Progress, entrants: &[Entrant]) -> Markup {
    noted(progress, entrants, "Medians over the completed trials, of scores taken while they ran.")
}

/// Renders the plots of each task, below a `note` that says which trials they show.
pub fn noted(progress: &Progress, entrants: &[Entrant], note: &str) -> Markup {
    if progress.plots.is_empty() {
        return Markup::default();
    }
    html! {
        p.note {
            (note) " Faint lines are single trials. Agents with no model spend no tokens."
        }
        @for task in &progress.plots {
            div.legend {
                h3 { (task.task) }
                @for series in &task.series {
                    @let entrant = &entrants[series.entrant];
                    span {
                        (plot::swatch(plot::line_mark(series.entrant))) (short_name(&entrant.name))
                        @if entrant.scripted { " " (parts::flag(Flag::Scripted)) }
                    }
                }
            }
            (pair(&styled(task)))
        }
        (parts::omitted(progress.omitted_tasks, "more task"))
        (parts::omitted(progress.omitted_entrants, "more agent"))
    }
}

pub fn styled(task: &TaskPlot) -> Vec<StyledCurves<'_>> {
    task.series.iter().map(|series| (series.entrant, &series.curves[..])).collect()
}

fn pair(series: &[StyledCurves]) -> Markup {
    let plots = plots(series);
    html! { @if !plots.is_empty() { div.pair { @for plot in plots { (plot.inline()) } } } }
}

/// Draws the plot against time and, for the agents that spent tokens, the plot against those. They share a y axis.
pub fn plots(series: &[StyledCurves]) -> Vec<Plot> {
    let spends_tokens = |(_, curves): &StyledCurves| curves.iter().any(|curve| curve.end.tokens > 0);
    let with_tokens: Vec<_> = series.iter().copied().filter(spends_tokens).collect();
    let points = series.iter().flat_map(|(_, curves)| *curves).flat_map(|curve| &curve.points);
    let scores: Vec<_> = points.map(|(_, score)| *score).collect();
    [against(&TIME, series, &scores), against(&TOKENS, &with_tokens, &scores)].into_iter().flatten().collect()
}

fn against(axis: &Axis, series: &[StyledCurves], scores: &[f64]) -> Option<Plot> {
    let all = || series.iter().flat_map(|(_, curves)| *curves);
    let direction = all().find(|curve| !curve.points.is_empty())?.direction;
    let extent = all().map(|curve| (axis.spent)(curve.end)).fold(0.0, f64::max);
    let (_, unit, name) = axis.units.into_iter().find(|(least, ..)| extent >= *least).unwrap_or(axis.units[2]);
    let frame = Frame::over([0.0, extent / unit], scores.iter().copied());
    let shows_each = all().count() <= MAX_SINGLE_LINES;
    let marks = |(style, curves): &StyledCurves| {
        let lines: Vec<_> = curves.iter().map(|curve| line(curve, |at| (axis.spent)(at) / unit)).collect();
        let middle = median(&lines, direction);
        let marks = html! {
            @if shows_each && lines.len() > 1 { @for line in &lines { path.faint d=(frame.stairs(line)) {} } }
            path.line d=(frame.stairs(&middle)) {}
            @if let Some((x, y)) = middle.last() { circle.dot cx=(frame.x.at(*x)) cy=(frame.y.at(*y)) r="3" {} }
        };
        (*style, marks)
    };
    Some(frame.draw("Best score so far", [axis.measure, name], &series.iter().map(marks).collect::<Vec<_>>()))
}

/// Returns the curve's points as coordinates, with its last score held until the trial's end.
fn line(curve: &Curve, x: impl Fn(Moment) -> f64) -> Vec<(f64, f64)> {
    let end = curve.points.last().map(|(_, score)| (curve.end, *score));
    curve.points.iter().copied().chain(end).map(|(moment, score)| (x(moment), score)).collect()
}

/// Returns the median of some lines. A trial that has ended keeps its last score, and one with nothing valid yet is
/// worse than all others.
fn median(lines: &[Vec<(f64, f64)>], direction: Direction) -> Vec<(f64, f64)> {
    if let [only] = lines {
        return only.clone();
    }
    let end = lines.iter().filter_map(|line| line.last()).map(|(x, _)| *x).fold(0.0, f64::max);
    let mut points: Vec<(f64, f64)> = Vec::new();
    for sample in 0..=SAMPLES {
        let x = end * (f64::from(sample) / f64::from(SAMPLES));
        let score = |line: &Vec<(f64, f64)>| line.iter().rfind(|(at, _)| *at <= x).map(|(_, y)| *y);
        let mut scores: Vec<_> = lines.iter().map(|line| score(line).unwrap_or(direction.worst_possible())).collect();
        scores.sort_by(|a, b| direction.compare(*a, *b));
        let middle = scores.get(scores.len() / 2).map(|upper| upper.midpoint(scores[(scores.len() - 1) / 2]));
        let is_drawn = |y: &f64| y.is_finite() && (sample == SAMPLES || points.last().is_none_or(|last| last.1 != *y));
        points.extend(middle.filter(is_drawn).map(|y| (x, y)));
    }
    points
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_keeps_ended_trials_and_waits_for_valid_ones() {
        let lines = [vec![(0.0, 1.0), (1.0, 5.0)], vec![(2.0, 2.0), (4.0, 9.0)], vec![(3.0, 3.0)]];
        assert_eq!(median(&lines, Direction::Maximize), [(2.0, 2.0), (3.0, 3.0), (4.0, 5.0)]);
    }
}
