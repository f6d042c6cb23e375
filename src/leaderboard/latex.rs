//! Writes other people's text so that LaTeX prints it as it is.

use unicode_normalization::UnicodeNormalization;

/// The combining marks that every LaTeX can set, each with its command.
const ACCENTS: [(char, &str); 12] = [
    ('\u{300}', "`"),
    ('\u{301}', "'"),
    ('\u{302}', "^"),
    ('\u{303}', "~"),
    ('\u{304}', "="),
    ('\u{306}', "u"),
    ('\u{307}', "."),
    ('\u{308}', "\""),
    ('\u{30a}', "r"),
    ('\u{30b}', "H"),
    ('\u{30c}', "v"),
    ('\u{327}', "c"),
];

/// Escapes one line of printable text. The result needs no package.
pub fn escape(line: &str) -> String {
    let (mut safe, mut characters) = (String::new(), line.nfc().peekable());
    while let Some(character) = characters.next() {
        match character {
            '&' | '%' | '$' | '#' | '_' | '{' | '}' => safe.extend(['\\', character]),
            // After `\\` or a rule, these would be read as its options.
            '[' | ']' | '*' => safe.extend(['{', character, '}']),
            '(' if safe.is_empty() => safe.push_str("{(}"),
            // Two of these would be joined into another character.
            '-' | '\'' | ',' if characters.peek() == Some(&character) => safe.extend([character, '{', '}']),
            _ => safe.push_str(&symbol(character).map_or_else(|| letter(character), |name| format!("\\{name}{{}}"))),
        }
    }
    safe
}

fn symbol(character: char) -> Option<&'static str> {
    Some(match character {
        '\\' => "textbackslash",
        '~' => "textasciitilde",
        '^' => "textasciicircum",
        '`' => "textasciigrave",
        '<' => "textless",
        '>' => "textgreater",
        '|' => "textbar",
        '…' => "dots",
        '×' => "texttimes",
        '–' => "textendash",
        '—' => "textemdash",
        'ß' => "ss",
        'æ' => "ae",
        'Æ' => "AE",
        'ø' => "o",
        'Ø' => "O",
        'ł' => "l",
        'Ł' => "L",
        _ => return None,
    })
}

fn letter(character: char) -> String {
    let accent = |mark: char| ACCENTS.iter().find(|(known, _)| *known == mark).map(|(_, command)| command);
    match character.nfd().collect::<Vec<_>>()[..] {
        // The default encoding has a straight quote only in its typewriter font.
        ['"'] => "{\\ttfamily\\char34}".into(),
        _ if character.is_ascii() => character.into(),
        [base, mark] if base.is_ascii_alphabetic() && accent(mark).is_some() => {
            format!("\\{}{{{base}}}", accent(mark).unwrap_or(&""))
        }
        // XeLaTeX and LuaLaTeX take any character. pdfLaTeX would stop at it, and prints its number instead.
        _ => format!("\\ifdefined\\Umathcode {character}\\else{{[U+{:04X}]}}\\fi{{}}", u32::from(character)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_options_and_ligatures_stay_text() {
        assert_eq!(escape("\\input{a_b} 5% --x"), "\\textbackslash{}input\\{a\\_b\\} 5\\% -{}-x");
        assert_eq!(escape("[1]* e\u{301}"), "{[}1{]}{*} \\'{e}");
    }
}
