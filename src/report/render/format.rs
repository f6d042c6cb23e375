//! Writes numbers for the tables and axes of the page.

use crate::domain::units;

/// Writes a number with `digits` significant digits, and with all the digits before the point.
pub fn significant(value: f64, digits: i32) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size if !(1e-4..1e9).contains(&size) => format!("{value:.*e}", (digits - 1) as usize),
        size => format!("{value:.*}", (digits - 1 - size.log10().floor() as i32).max(0) as usize),
    }
}

/// Writes a number as [`significant`] does, but with no zeros at the end of its fraction.
pub fn rounded(value: f64, digits: i32) -> String {
    let number = significant(value, digits);
    if number.contains('.') && !number.contains('e') {
        number.trim_end_matches('0').trim_end_matches('.').into()
    } else {
        number
    }
}

pub fn duration(seconds: f64) -> String {
    units::show_duration(units::duration_of(seconds).unwrap_or_default())
}

/// Writes a number with a metric prefix, as in `950`, `12.5k` and `3M`.
pub fn amount(value: f64) -> String {
    let (unit, prefix) =
        [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|(unit, _)| value >= *unit).unwrap_or((1.0, ""));
    rounded(value / unit, 3) + prefix
}
