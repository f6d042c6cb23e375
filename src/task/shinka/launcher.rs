//! Reads the prompt and the time limit from ShinkaEvolve's `run_evo.py`. Running that file would start a search.

use regex::Regex;

const QUOTES: [&str; 4] = ["\"\"\"", "'''", "\"", "'"];

/// Returns the first string that is assigned to a name or a key that ends in `task_sys_msg`, in any case.
pub fn prompt(source: &str) -> Option<String> {
    let assignment = Regex::new(r#"(?i)task_sys_msg["']?\]?\s*(?::\s*str\s*)?[=:]\s*"#).ok()?;
    assignment.find_iter(source).find_map(|found| strings(&source[found.end()..]))
}

/// Returns the job's time limit in seconds, which is written like `time="00:05:00"`.
pub fn seconds(source: &str) -> Option<u64> {
    let found = Regex::new(r#"\btime\s*=\s*["'](\d{1,4}):(\d\d):(\d\d)["']"#).ok()?.captures(source)?;
    found.iter().skip(1).try_fold(0, |sum, part| Some(sum * 60 + part?.as_str().parse::<u64>().ok()?))
}

/// Joins the literals at the start of `code`. Several may follow each other within parentheses.
fn strings(code: &str) -> Option<String> {
    let Some(mut rest) = code.strip_prefix('(') else { return Some(literal(code)?.0) };
    let mut parts = Vec::new();
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '+');
        rest = match (rest.starts_with('#'), literal(rest)) {
            (true, _) => rest.split_once('\n')?.1,
            (_, Some((text, after))) => {
                parts.push(text);
                after
            }
            _ => return (!parts.is_empty()).then(|| parts.concat()),
        };
    }
}

/// Returns the value of the literal at the start of `code`, and the code after it. An f-string keeps its braces.
fn literal(code: &str) -> Option<(String, &str)> {
    let quoted = code.trim_start_matches(['r', 'R', 'f', 'F']);
    let is_raw = code[..code.len() - quoted.len()].contains(['r', 'R']);
    let quote = QUOTES.into_iter().find(|quote| quoted.starts_with(quote))?;
    let (mut value, mut characters) = (String::new(), quoted[quote.len()..].chars());
    while !characters.as_str().starts_with(quote) {
        match characters.next()? {
            '\\' => match characters.next()? {
                other if is_raw => value.extend(['\\', other]),
                'n' => value.push('\n'),
                't' => value.push('\t'),
                '\n' => {}
                same @ ('\\' | '"' | '\'') => value.push(same),
                other => value.extend(['\\', other]),
            },
            plain => value.push(plain),
        }
    }
    Some((value, &characters.as_str()[quote.len()..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_prompt_is_read_however_it_is_written() {
        for (source, expected) in [
            ("search_task_sys_msg = '''a\n\"b\"'''\n", Some("a\n\"b\"")),
            ("TASK_SYS_MSG = (\n  \"a \"  # Why.\n  'b\\n'\n)", Some("a b\n")),
            ("run(task_sys_msg=text)\nconfig[\"task_sys_msg\"] = r\"\\d\"", Some("\\d")),
            ("task_sys_msg = \"never closed", None),
            ("task_sys_msg = read()", None),
        ] {
            assert_eq!(prompt(source).as_deref(), expected, "{source}");
        }
    }

    #[test]
    fn the_time_limit_is_in_hours_minutes_and_seconds() {
        assert_eq!(seconds("Job(time=\"01:02:03\")"), Some(3723));
        assert_eq!(seconds("runtime=\"01:02:03\""), None);
    }
}
