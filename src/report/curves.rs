//! The best score so far, against time and against tokens.

use maud::{Markup, html};

use super::plot::{self, Frame};
use crate::record::{History, Moment};

const MAX_POINTS: usize = 100;
/// With more trials than this in a plot, only the medians are drawn.
const MAX_SINGLE_LINES: usize = 40;
const SAMPLES: u32 = 200;

/// One trial's improvements.
pub struct Curve {
    points: Vec<(Moment, f64)>,
    end: Moment,
}

impl Curve {
    pub fn of(history: &History) -> Self {
        let all = history.improvements();
        let (last, stride) = (all.len().saturating_sub(1), all.len().div_ceil(MAX_POINTS));
        let kept = all.into_iter().enumerate().filter(|(index, _)| index % stride == 0 || *index == last);
        Self { points: kept.map(|(_, point)| point).collect(), end: history.now() }
    }

    /// No version was valid. Such a trial still pulls the median down.
    pub fn is_empty(&self) -> bool {
        self.points.is_empty()
    }

    fn along(&self, spent: impl Fn(Moment) -> f64) -> Vec<(f64, f64)> {
        let end = self.points.last().map(|(_, score)| (self.end, *score));
        self.points.iter().copied().chain(end).map(|(at, score)| (spent(at), score)).collect()
    }
}

/// The trials of one agent, and the number of its style.
pub type Series<'a> = (usize, Vec<&'a Curve>);

pub fn figures(series: &[Series]) -> Markup {
    let times = [
        (7200.0, 3600.0, "agent's time, hours"),
        (120.0, 60.0, "agent's time, minutes"),
        (0.0, 1.0, "agent's time, seconds"),
    ];
    let tokens = [(2e6, 1e6, "tokens, millions"), (2e3, 1e3, "tokens, thousands"), (0.0, 1.0, "tokens")];
    let spends = |(_, curves): &&Series| curves.iter().any(|curve| curve.end.tokens > 0);
    let spenders: Vec<_> = series.iter().filter(spends).cloned().collect();
    let scores: Vec<_> =
        series.iter().flat_map(|(_, curves)| curves).flat_map(|curve| &curve.points).map(|point| point.1).collect();
    html! {
        div.pair {
            (figure(series, &scores, |at| at.seconds, times))
            @if !spenders.is_empty() { (figure(&spenders, &scores, |at| at.tokens as f64, tokens)) }
        }
    }
}

/// Each of `units` is the least extent that it suits, its size and its name.
fn figure(series: &[Series], scores: &[f64], spent: fn(Moment) -> f64, units: [(f64, f64, &str); 3]) -> Markup {
    let all = || series.iter().flat_map(|(_, curves)| curves);
    let most = all().map(|curve| spent(curve.end)).fold(0.0, f64::max);
    let (_, unit, name) = units.into_iter().find(|(least, ..)| most >= *least).unwrap_or(units[2]);
    let (frame, shows_each) =
        (Frame::over([0.0, most / unit], scores.iter().copied()), all().count() <= MAX_SINGLE_LINES);
    let marks = html! {
        @for (style, curves) in series {
            @let lines: Vec<_> = curves.iter().map(|curve| curve.along(|at| spent(at) / unit)).collect();
            g class=(plot::series(*style)) {
                @if shows_each && lines.len() > 1 { @for line in &lines { path.faint d=(frame.stairs(line)) {} } }
                @let middle = median(&lines);
                path.line d=(frame.stairs(&middle)) {}
                @if let Some((x, y)) = middle.last() { circle.dot cx=(frame.x.at(*x)) cy=(frame.y.at(*y)) r="3" {} }
            }
        }
    };
    frame.draw("Best score so far", name, marks)
}

/// A trial that has ended keeps its last value. One with nothing valid yet is below all others.
fn median(lines: &[Vec<(f64, f64)>]) -> Vec<(f64, f64)> {
    if let [only] = lines {
        return only.clone();
    }
    let end = lines.iter().filter_map(|line| line.last()).map(|(x, _)| *x).fold(0.0, f64::max);
    let mut points: Vec<(f64, f64)> = Vec::new();
    for sample in 0..=SAMPLES {
        let x = end * (f64::from(sample) / f64::from(SAMPLES));
        let value =
            |line: &Vec<(f64, f64)>| line.iter().rfind(|(at, _)| *at <= x).map_or(f64::NEG_INFINITY, |(_, y)| *y);
        let mut values: Vec<_> = lines.iter().map(value).collect();
        values.sort_by(f64::total_cmp);
        let middle = values.get(values.len() / 2).map(|upper| upper.midpoint(values[(values.len() - 1) / 2]));
        let is_news = |y: &f64| y.is_finite() && (sample == SAMPLES || points.last().is_none_or(|last| last.1 != *y));
        points.extend(middle.filter(is_news).map(|y| (x, y)));
    }
    points
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_median_keeps_ended_trials_and_waits_for_valid_ones() {
        let lines = [vec![(0.0, 1.0), (1.0, 5.0)], vec![(2.0, 2.0), (4.0, 9.0)], vec![(3.0, 3.0)]];
        assert_eq!(super::median(&lines), [(2.0, 2.0), (3.0, 3.0), (4.0, 5.0)]);
    }
}
