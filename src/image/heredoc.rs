//! A Dockerfile's here-documents, and how to say the same without them: engines before Docker 23 know them only
//! through a frontend that they would have to pull.

#[derive(Debug, Clone)]
pub(super) struct Heredoc {
    /// As written: `<<-'EOF'`.
    pub marker: String,
    pub delimiter: String,
    /// The lines as written, each with its newline.
    body: String,
}

impl Heredoc {
    /// Reads from `lines` the documents that an instruction's arguments open. An error is a delimiter that never came.
    pub fn read_all<'a>(arguments: &str, lines: &mut impl Iterator<Item = &'a str>) -> Result<Vec<Self>, String> {
        let mut documents: Vec<Self> = words(arguments).into_iter().filter_map(Self::opened_by).collect();
        for document in &mut documents {
            loop {
                let line = lines.next().ok_or_else(|| document.delimiter.clone())?;
                if document.unindented(line) == document.delimiter {
                    break;
                }
                document.body.extend([line, "\n"]);
            }
        }
        Ok(documents)
    }

    fn opened_by(word: &str) -> Option<Self> {
        let name = word.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix("<<")?;
        let delimiter = name.strip_prefix('-').unwrap_or(name).replace(['"', '\'', '\\'], "");
        let is_valid = !delimiter.is_empty() && !delimiter.contains('<');
        is_valid.then(|| Self { marker: word.into(), delimiter, body: String::new() })
    }

    fn unindented<'a>(&self, line: &'a str) -> &'a str {
        if self.marker.contains("<<-") { line.trim_start_matches('\t') } else { line }
    }

    pub fn content(&self) -> String {
        self.body.split_inclusive('\n').map(|line| self.unindented(line)).collect()
    }

    /// Whether the builder would put variables into it, were it copied.
    pub fn expands(&self) -> bool {
        !self.marker.contains(['"', '\'']) && self.body.contains('$')
    }
}

/// `line`, followed by its documents as they were written.
pub(super) fn as_written(line: &str, documents: &[Heredoc]) -> String {
    documents.iter().fold(line.to_owned(), |text, document| format!("{text}\n{}{}", document.body, document.delimiter))
}

/// The one script that does what a `RUN` step with documents does.
pub(super) fn as_script(command: &str, documents: &[Heredoc]) -> String {
    match documents {
        [only] if only.marker == command && only.content().starts_with("#!") => {
            let (quoted, file) = (only.content().replace('\'', r"'\''"), "/tmp/.sandbox-script");
            format!("printf %s '{quoted}' >{file} && chmod +x {file} && {file} && rm -f {file}")
        }
        [only] if only.marker == command => only.content(),
        _ => as_written(command, documents) + "\n",
    }
}

/// Splits at white space outside quotes, and keeps the quotes.
fn words(text: &str) -> Vec<&str> {
    let (mut quote, mut is_escaped) = (None, false);
    let is_gap = |character: char| {
        match (std::mem::take(&mut is_escaped), quote, character) {
            (true, ..) => {}
            (_, None | Some('"'), '\\') => is_escaped = true,
            (_, None, '"' | '\'') => quote = Some(character),
            (_, None, _) => return character.is_whitespace(),
            (_, Some(open), _) if open == character => quote = None,
            _ => {}
        }
        false
    };
    text.split(is_gap).collect()
}
