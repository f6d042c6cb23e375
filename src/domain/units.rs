//! Durations and sizes as people write them.

use std::time::Duration;

/// The longest duration. It is far beyond any real limit, and small enough that sums and products of limits cannot
/// overflow.
const LONGEST: Duration = Duration::from_secs(3650 * 86_400);

/// Reads `90`, `90s`, `1.5m`, `1h30m` or `2 days`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let unreadable = || format!("`{text}` is not a duration; write it like 90s, 5m or 1h30m");
    let parts = quantities(text).ok_or_else(unreadable)?;
    let mut seconds = 0.0;
    for (number, unit) in &parts {
        seconds += number
            * match unit.as_str() {
                "" if parts.len() == 1 => 1.0,
                "ms" => 0.001,
                "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
                "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
                "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
                "d" | "day" | "days" => 86_400.0,
                _ => return Err(unreadable()),
            };
    }
    duration_of(seconds).ok_or_else(|| format!("`{text}` is out of range; use 1ms to 3650d"))
}

/// Converts `seconds` to a time limit, or returns `None` if that is out of range.
pub fn duration_of(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok().filter(|limit| (Duration::from_millis(1)..=LONGEST).contains(limit))
}

/// Reads `512m`, `4g`, `4GB` or `4 GiB`, all as powers of 1024, as Docker does. A bare number is bytes.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let unreadable = || format!("`{text}` is not a size; write it like 512m or 4g");
    let parts = quantities(text).ok_or_else(unreadable)?;
    let [(number, unit)] = parts.as_slice() else { return Err(unreadable()) };
    let power = match unit.as_str() {
        "" | "b" => 0,
        "k" | "kb" | "ki" | "kib" => 1,
        "m" | "mb" | "mi" | "mib" => 2,
        "g" | "gb" | "gi" | "gib" => 3,
        "t" | "tb" | "ti" | "tib" => 4,
        _ => return Err(unreadable()),
    };
    let bytes = number * 1024f64.powi(power);
    if !(1.0..=1024f64.powi(5)).contains(&bytes) {
        return Err(format!("`{text}` is out of range; use 1 byte to 1024t"));
    }
    Ok(bytes as u64)
}

/// Splits `1h 30m` into its numbers, each with the letters that follow it.
fn quantities(text: &str) -> Option<Vec<(f64, String)>> {
    let mut rest = text.trim();
    let mut parts = Vec::new();
    while !rest.is_empty() {
        let unit = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = rest[..rest.len() - unit.len()].parse().ok()?;
        let unit = unit.trim_start();
        let after = unit.trim_start_matches(|c: char| c.is_ascii_alphabetic());
        parts.push((number, unit[..unit.len() - after.len()].to_ascii_lowercase()));
        rest = after.trim_start();
    }
    (!parts.is_empty()).then_some(parts)
}

/// Formats a duration with at most two units: `0.4s`, `45s`, `2m`, `1h30m`.
pub fn show_duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let pair = |large: u64, large_unit: char, small: u64, small_unit: char| match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit}{small}{small_unit}"),
    };
    match seconds {
        0..10 if duration.subsec_millis() > 0 => format!("{:.1}s", duration.as_secs_f64()),
        0..60 => format!("{seconds}s"),
        60..3600 => pair(seconds / 60, 'm', seconds % 60, 's'),
        _ => pair(seconds / 3600, 'h', seconds / 60 % 60, 'm'),
    }
}

/// Formats a size in powers of 1024: `312 B`, `16 MiB`, `1.5 GiB`.
pub fn show_size(bytes: u64) -> String {
    let units = ["B", "KiB", "MiB", "GiB", "TiB"];
    let power = (bytes.max(1).ilog(1024) as usize).min(units.len() - 1);
    let number = format!("{:.1}", bytes as f64 / 1024f64.powi(power as i32));
    format!("{} {}", number.trim_end_matches(".0"), units[power])
}

/// Stores a `Duration` as a number of seconds, with `#[serde(with = "seconds")]`.
pub mod seconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(duration.as_millis() as f64 / 1000.0)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        let seconds = f64::deserialize(deserializer)?.min(super::LONGEST.as_secs_f64());
        Duration::try_from_secs_f64(seconds).map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_write_them() {
        for text in ["5400", "5400s", "90m", "1h30m", "1.5h", "1 hour 30 min", " 90 M "] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(5400)), "{text}");
        }
        for text in ["", "-5", "0", "1h30", "soon", "1e400", "1,5h", "99999999d", "1:30"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_powers_of_1024() {
        for text in ["4g", "4G", "4GB", "4 GiB", "4Gi", "4096m", "4294967296"] {
            assert_eq!(parse_size(text), Ok(4 << 30), "{text}");
        }
        for text in ["", "g", "-1g", "0", "4x", "1g1m"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn both_are_shown_briefly() {
        let shown = [400, 2000, 90_000, 120_000, 5_400_000].map(|ms| show_duration(Duration::from_millis(ms)));
        assert_eq!(shown, ["0.4s", "2s", "1m30s", "2m", "1h30m"]);
        assert_eq!([0, 16 << 20, 3 << 29].map(show_size), ["0 B", "16 MiB", "1.5 GiB"]);
    }
}
