//! Scales, axes and series styles, for every plot.

use maud::{Markup, html};

use super::format;

const COLOURS: usize = 6;
const DASHES: usize = 4;
pub const WIDTH: f64 = 480.0;
pub const HEIGHT: f64 = 250.0;
/// The place of the y axis.
pub const LEFT: f64 = 62.0;

/// Returns the CSS classes of the series with this number. They set dashes too, so that colour is never the only cue.
pub fn series_classes(index: usize) -> String {
    format!("c{} d{}", index % COLOURS, index % DASHES)
}

/// Draws the short line that stands for a series in a legend.
pub fn line_mark(index: usize) -> Markup {
    html! { path class={"line " (series_classes(index))} d="M0 5H26" {} }
}

/// Makes a picture of a legend's mark, to stand in a line of text.
pub fn swatch(mark: Markup) -> Markup {
    html! { svg.swatch viewBox="0 0 26 10" aria-hidden="true" { (mark) } }
}

/// A plot that is drawn but for the names of its axes, which a page and a figure place differently.
pub struct Plot {
    pub title: &'static str,
    /// What the x axis measures, in one word, and its name with the unit.
    pub x_measure: &'static str,
    pub x_name: &'static str,
    /// The styles of the series that it shows.
    pub styles: Vec<usize>,
    /// The length of the longest label of the y axis.
    pub label_characters: usize,
    pub content: Markup,
}

impl Plot {
    /// Renders the plot as a part of a page.
    pub fn inline(&self) -> Markup {
        html! {
            svg.plot viewBox={"0 0 " (WIDTH) " " (HEIGHT)} role="img" aria-label={(self.title) " against " (self.x_name)} {
                (self.content)
                text x=(LEFT.midpoint(WIDTH - 16.0)) y=(HEIGHT - 6.0) { (self.x_name) }
            }
        }
    }
}

/// Maps values to positions.
#[derive(Clone, Copy)]
pub struct Scale {
    low: f64,
    high: f64,
    from: f64,
    to: f64,
}

impl Scale {
    /// Returns the scale that maps the lowest of `values` to `from`, and the highest to `to`.
    pub fn over(values: impl IntoIterator<Item = f64>, from: f64, to: f64) -> Self {
        // The clamp keeps the difference of any two values finite.
        let values = values.into_iter().filter(|value| value.is_finite()).map(|value| value.clamp(-1e300, 1e300));
        let (low, high) = values
            .fold(None, |range, value| {
                let (low, high) = range.unwrap_or((value, value));
                Some((value.min(low), value.max(high)))
            })
            .unwrap_or((0.0, 1.0));
        let high = if high - low > (low.abs() * 1e-12).max(1e-300) { high } else { low + low.abs().max(1.0) };
        Self { low, high, from, to }
    }

    pub fn at(&self, value: f64) -> f64 {
        let share = ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0);
        ((self.from + share * (self.to - self.from)) * 10.0).round() / 10.0
    }

    /// Returns the distance between ticks: 1, 2 or 5 times a power of ten.
    fn step(&self) -> f64 {
        let rough = (self.high - self.low) / 6.0;
        let power = 10f64.powf(rough.log10().floor());
        [1.0, 2.0, 5.0].map(|factor| factor * power).into_iter().find(|step| *step >= rough).unwrap_or(10.0 * power)
    }

    /// Widens the scale to round values at both ends.
    pub fn rounded(self) -> Self {
        let step = self.step();
        Self { low: (self.low / step).floor() * step, high: (self.high / step).ceil() * step, ..self }
    }

    /// Returns a few round values, each labelled with as many digits as tell them apart.
    pub fn ticks(&self) -> Vec<(f64, String)> {
        let step = self.step();
        let digits = (self.low.abs().max(self.high.abs()).log10().floor() - step.log10().floor()) as i32 + 1;
        let values = (0..7).map(|index| ((self.low / step - 1e-9).ceil() + f64::from(index)) * step);
        let values = values.filter(|value| *value <= self.high + step * 1e-9);
        values.map(|value| (value, format::rounded(value, digits.max(1)))).collect()
    }
}

/// A plot with two axes.
pub struct Frame {
    pub x: Scale,
    pub y: Scale,
    /// Whether only whole numbers are marked along `x`.
    pub has_whole_x: bool,
}

impl Frame {
    pub fn over(xs: impl IntoIterator<Item = f64>, ys: impl IntoIterator<Item = f64>) -> Self {
        Self {
            x: Scale::over(xs, LEFT, WIDTH - 16.0),
            y: Scale::over(ys, HEIGHT - 48.0, 10.0).rounded(),
            has_whole_x: false,
        }
    }

    /// Returns an SVG path that holds each value until the next.
    pub fn stairs(&self, points: &[(f64, f64)]) -> String {
        let mut positions: Vec<_> = points.iter().map(|(x, y)| (self.x.at(*x), self.y.at(*y))).collect();
        positions.dedup();
        let step =
            |(index, (x, y)): (usize, &(f64, f64))| if index == 0 { format!("M{x} {y}") } else { format!("H{x}V{y}") };
        positions.iter().enumerate().map(step).collect()
    }

    /// Draws the axes, and on top of them the marks of each series, in its style.
    pub fn draw(
        &self,
        title: &'static str,
        [x_measure, x_name]: [&'static str; 2],
        series: &[(usize, Markup)],
    ) -> Plot {
        let (left, right, floor) = (self.x.from, self.x.to, self.y.from + 6.0);
        let x_ticks = self.x.ticks().into_iter().filter(|(_, label)| !(self.has_whole_x && label.contains('.')));
        let content = html! {
            @for (value, label) in self.y.ticks() {
                path.rule d={"M" (left) " " (self.y.at(value)) "H" (right)} {}
                text.end x=(left - 8.0) y=(self.y.at(value) + 4.0) { (label) }
            }
            path.axis d={"M" (left) " " (floor) "H" (right)} {}
            @for (value, label) in x_ticks {
                path.axis d={"M" (self.x.at(value)) " " (floor) "v4"} {}
                text x=(self.x.at(value)) y=(floor + 20.0) { (label) }
            }
            @for (style, marks) in series { g class=(series_classes(*style)) { (marks) } }
        };
        let label_characters = self.y.ticks().iter().map(|(_, label)| label.len()).max().unwrap_or(0);
        Plot {
            title,
            x_measure,
            x_name,
            styles: series.iter().map(|(style, _)| *style).collect(),
            label_characters,
            content,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(values: [f64; 2]) -> Vec<String> {
        Scale::over(values, 0.0, 100.0).ticks().into_iter().map(|(_, label)| label).collect()
    }

    #[test]
    fn ticks_are_round_and_distinct() {
        assert_eq!(labels([0.0, 1.0]), ["0", "0.2", "0.4", "0.6", "0.8", "1"]);
        assert_eq!(labels([2.635_81, 2.635_99]), ["2.63585", "2.6359", "2.63595"]);
    }

    #[test]
    fn any_scores_have_a_place() {
        for values in [[0.0, 0.0], [-5.0, -5.0], [f64::MIN, f64::MAX], [0.0, 5e-324]] {
            let scale = Scale::over(values, 0.0, 100.0);
            assert!(values.iter().all(|value| (0.0..=100.0).contains(&scale.at(*value))), "{values:?}");
            assert!(!labels(values).is_empty(), "{values:?}");
        }
    }
}
