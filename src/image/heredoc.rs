//! Reads a Dockerfile's here-documents, and rewrites steps to do without them. Engines before Docker 23 support them
//! only through a frontend that they would have to pull.

#[derive(Debug, Clone)]
pub(super) struct Heredoc {
    /// The word that opens the document, as it was written: `<<-'EOF'`.
    pub marker: String,
    pub delimiter: String,
    /// The lines as written, each with its newline.
    body: String,
}

impl Heredoc {
    /// Reads from `lines` the documents that an instruction's arguments open. The error is a delimiter that no line
    /// matches.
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

    /// Returns the body, without the leading tabs that `<<-` strips.
    pub fn content(&self) -> String {
        self.body.split_inclusive('\n').map(|line| self.unindented(line)).collect()
    }

    /// Whether the builder would expand variables in this document if a step copied it.
    pub fn expands(&self) -> bool {
        !self.marker.contains(['"', '\'']) && self.body.contains('$')
    }
}

/// Returns `line`, followed by its documents as they were written.
pub(super) fn as_written(line: &str, documents: &[Heredoc]) -> String {
    documents.iter().fold(line.to_owned(), |text, document| format!("{text}\n{}{}", document.body, document.delimiter))
}

/// Returns one shell script that does what a `RUN` step with here-documents does.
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
