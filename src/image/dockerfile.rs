//! Parses a task's Dockerfile, and renders it again with our changes.

use std::collections::{BTreeSet, HashMap};

use super::heredoc::{self, Heredoc};
use super::recipe;
use crate::runtime::archive::Entry;

/// The build arguments that only BuildKit fills in.
const PLATFORM_ARGUMENTS: [&str; 5] = ["TARGETPLATFORM", "TARGETARCH", "TARGETOS", "BUILDPLATFORM", "BUILDARCH"];

/// A Dockerfile as it will be built.
#[derive(Debug, Default)]
pub(super) struct Dockerfile {
    directives: Vec<String>,
    steps: Vec<RenderedStep>,
    /// The images that the Dockerfile names, which the engine must have.
    pub images: BTreeSet<String>,
    /// The image that the last stage is built on.
    pub base: Option<String>,
    /// The files that replace the here-documents of `COPY` and `ADD` steps.
    pub documents: Vec<Entry>,
    /// Whether any step reads a file of the build's context.
    pub reads_context: bool,
    /// Whether any step runs a program, which might use the network.
    pub runs: bool,
    pub needs_buildkit: bool,
    /// The images that only the builder can pull, since it chooses their platform or fills in their name.
    pub builder_pulls: BTreeSet<String>,
    /// Whether a `WORKDIR` follows a `USER` that may not be root.
    pub has_users_workdir: bool,
    /// The images under whose own user a `WORKDIR` runs.
    pub workdir_images: BTreeSet<String>,
}

#[derive(Debug)]
struct RenderedStep {
    text: String,
    begins_stage: bool,
}

#[derive(Debug)]
struct Instruction {
    line: usize,
    keyword: String,
    flags: Vec<String>,
    arguments: String,
    documents: Vec<Heredoc>,
}

/// One stage of a multi-stage build: what follows a `FROM`.
#[derive(Debug, Clone)]
struct BuildStage {
    name: Option<String>,
    base: Option<String>,
    shell: Vec<String>,
    /// What the last `USER` named. With none, the user is that of `base`.
    user: Option<String>,
}

/// Returns this machine's architecture as images spell it.
pub(super) fn native_architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        other => other,
    }
}

/// Whether the user of an image, or of a `USER` step, is certain to be root.
pub(super) fn is_root(user: &str) -> bool {
    user.split(':').all(|part| matches!(part, "" | "0" | "root"))
}

impl Dockerfile {
    /// Parses `text`, with `base_image` in place of every image that a `FROM` names. An error starts with the line's
    /// number.
    pub fn parse(text: &str, base_image: Option<&str>) -> Result<Self, String> {
        let mut file = Self::default();
        let escape = file.read_directives(text);
        let mut globals = HashMap::new();
        let mut stages: Vec<BuildStage> = Vec::new();
        for mut instruction in instructions(text, escape)? {
            match (instruction.keyword.as_str(), stages.last_mut()) {
                ("FROM", _) => stages.push(file.begin_stage(&mut instruction, &stages, &globals, base_image)),
                ("ARG", None) => declare_arguments(&instruction.arguments, &mut globals),
                (_, None) => return Err(format!("{}: only ARG may come before the first FROM", instruction.line)),
                ("SHELL", Some(stage)) => {
                    let not_json = |_| format!("{}: SHELL takes a JSON list of strings", instruction.line);
                    stage.shell = serde_json::from_str(&instruction.arguments).map_err(not_json)?;
                }
                ("USER", Some(stage)) => stage.user = Some(instruction.arguments.clone()),
                ("WORKDIR", Some(stage)) => match &stage.user {
                    Some(user) => file.has_users_workdir |= !is_root(user),
                    None => file.workdir_images.extend(stage.base.clone()),
                },
                ("RUN", Some(stage)) => instruction.inline_script(&stage.shell),
                ("COPY" | "ADD", _) => file.prepare_copy(&mut instruction, &stages),
                _ => {}
            }
            file.add(&instruction);
        }
        file.base = stages.pop().ok_or("1: there is no FROM")?.base;
        Ok(file)
    }

    /// Returns the text to build, with the steps of `preamble` at the start of every stage.
    pub fn render(&self, preamble: &[String]) -> String {
        let steps = self
            .steps
            .iter()
            .flat_map(|step| std::iter::once(&step.text).chain(if step.begins_stage { preamble } else { &[] }));
        self.directives.iter().chain(steps).flat_map(|line| [line, "\n"]).collect()
    }

    /// Reads the parser directives at the top of `text`, and returns the escape character.
    fn read_directives(&mut self, text: &str) -> char {
        let mut escape = '\\';
        for line in text.lines() {
            let Some((key, value)) = line.strip_prefix('#').and_then(|rest| rest.split_once('=')) else { break };
            match (key.trim().to_lowercase().as_str(), value.trim()) {
                // The engine has the standard frontend built in, and would pull it all the same.
                ("syntax", name) if name.contains("docker/dockerfile") && !name.contains("labs") => continue,
                ("syntax", _) => self.needs_buildkit = true,
                ("escape", "`") => escape = '`',
                ("escape" | "check", _) => {}
                _ => break,
            }
            self.directives.push(line.into());
        }
        escape
    }

    /// Starts the stage that `from` opens, and notes the image that it needs.
    fn begin_stage(
        &mut self,
        from: &mut Instruction,
        earlier: &[BuildStage],
        globals: &HashMap<String, String>,
        base_image: Option<&str>,
    ) -> BuildStage {
        let mut words: Vec<&str> = from.arguments.split_whitespace().collect();
        let name = words.get(2).map(|name| name.to_lowercase());
        let mut image = words.first().and_then(|word| expand(word, globals));
        if let Some(parent) = image.as_deref().and_then(|image| find_stage(earlier, image)) {
            return BuildStage { name, ..parent.clone() };
        }
        let written = words.first().map(|word| (*word).to_owned());
        if image.as_deref() == Some("scratch") {
            image = None;
        } else if let (Some(base_image), Some(first)) = (base_image, words.first_mut()) {
            *first = base_image;
            image = Some(base_image.into());
            from.arguments = words.join(" ");
            from.flags.clear();
        }
        let is_native = |flag: &String| {
            let platform = flag.trim_start_matches("--platform=");
            let native = format!("linux/{}", native_architecture());
            platform.contains("BUILDPLATFORM")
                || platform.contains("TARGETPLATFORM")
                || expand(platform, globals) == Some(native)
        };
        match &image {
            Some(image) if from.flags.iter().all(is_native) => drop(self.images.insert(image.clone())),
            Some(image) => drop(self.builder_pulls.insert(image.clone())),
            None => self.builder_pulls.extend(written.filter(|name| name.contains('$'))),
        }
        BuildStage { name, base: image, shell: vec!["/bin/sh".into(), "-c".into()], user: None }
    }

    /// Notes what a `COPY` or `ADD` reads, and turns its here-documents into files of the context.
    fn prepare_copy(&mut self, copy: &mut Instruction, stages: &[BuildStage]) {
        // `--link` changes only how layers are cached, and older engines refuse it.
        copy.flags.retain(|flag| flag != "--link");
        match copy.flags.iter().find_map(|flag| flag.strip_prefix("--from=")) {
            Some(source) if find_stage(stages, source).is_some() || source.parse::<usize>().is_ok() => {}
            Some(image) => self.images.extend((!image.contains('$')).then(|| image.to_owned())),
            None => self.reads_context |= copy.arguments.split_whitespace().count() != copy.documents.len() + 1,
        }
        if copy.documents.iter().any(Heredoc::expands) {
            return;
        }
        for document in std::mem::take(&mut copy.documents) {
            let name = format!(".sandbox-documents/{}/{}", self.documents.len(), document.delimiter);
            copy.arguments = copy.arguments.replacen(&document.marker, &name, 1);
            self.documents.push(Entry::text(&name, document.content()));
        }
    }

    /// Appends `instruction` to the steps, and notes what it needs from the builder.
    fn add(&mut self, instruction: &Instruction) {
        let Instruction { keyword, flags, arguments, documents, .. } = instruction;
        let text = [keyword].into_iter().chain(flags).chain([arguments]).cloned().collect::<Vec<_>>().join(" ");
        let has_flag = |wanted: &dyn Fn(&str) -> bool| flags.iter().any(|flag| wanted(flag));
        self.needs_buildkit |= !documents.is_empty()
            || PLATFORM_ARGUMENTS.iter().any(|name| text.contains(name))
            || match keyword.as_str() {
                "RUN" => !flags.is_empty(),
                "COPY" | "ADD" => {
                    has_flag(&|flag| !flag.starts_with("--from=") && !flag.starts_with("--chown="))
                        || copies_many_without_slash(arguments)
                }
                _ => false,
            };
        self.reads_context |= has_flag(&|flag| flag.starts_with("--mount") && !flag.contains("type=cache"));
        self.runs |= matches!(keyword.as_str(), "RUN" | "ONBUILD");
        self.steps.push(RenderedStep { text: heredoc::as_written(&text, documents), begins_stage: keyword == "FROM" });
    }
}

/// Whether a step may copy several files to a folder whose name lacks the last `/`, which only BuildKit accepts.
fn copies_many_without_slash(arguments: &str) -> bool {
    let words: Vec<String> =
        serde_json::from_str(arguments).unwrap_or_else(|_| arguments.split_whitespace().map(str::to_owned).collect());
    let Some((target, sources)) = words.split_last() else { return false };
    !target.ends_with('/') && (sources.len() > 1 || sources.iter().any(|source| source.contains(['*', '?', '['])))
}

impl Instruction {
    /// Rewrites a `RUN` with here-documents as one call of `shell`, which every builder accepts.
    fn inline_script(&mut self, shell: &[String]) {
        if !self.documents.is_empty() {
            let script = heredoc::as_script(&self.arguments, &std::mem::take(&mut self.documents));
            let step = recipe::run(shell.iter().chain([&script]).map(String::as_str));
            self.arguments = step.trim_start_matches("RUN ").into();
        }
    }
}

/// Splits `text` into instructions. It joins continued lines, and drops comments.
fn instructions(text: &str, escape: char) -> Result<Vec<Instruction>, String> {
    let is_code = |(line, _): &(&str, usize)| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    let mut lines = text.lines().zip(1..);
    let mut found = Vec::new();
    while let Some((mut part, line)) = lines.find(is_code) {
        let mut whole = String::new();
        while let Some(continued) = part.trim_end().strip_suffix(escape) {
            whole.push_str(continued);
            part = lines.find(is_code).map_or("", |(next, _)| next);
        }
        whole.push_str(part);

        let (keyword, mut arguments) = first_word(whole.trim());
        let keyword = keyword.to_uppercase();
        let mut flags = Vec::new();
        while arguments.starts_with("--") {
            let (flag, rest) = first_word(arguments);
            flags.push(flag.to_owned());
            arguments = rest;
        }
        let documents = match keyword.as_str() {
            "RUN" | "COPY" | "ADD" => Heredoc::read_all(arguments, &mut lines.by_ref().map(|(text, _)| text))
                .map_err(|delimiter| format!("{line}: no line ends the here-document {delimiter:?}"))?,
            _ => Vec::new(),
        };
        found.push(Instruction { line, keyword, flags, arguments: arguments.into(), documents });
    }
    Ok(found)
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

fn find_stage<'a>(stages: &'a [BuildStage], name: &str) -> Option<&'a BuildStage> {
    stages.iter().find(|stage| stage.name.as_deref().is_some_and(|own| own.eq_ignore_ascii_case(name)))
}

/// Adds the arguments of an `ARG` before the first `FROM` to `globals`.
fn declare_arguments(arguments: &str, globals: &mut HashMap<String, String>) {
    for word in arguments.split_whitespace().filter(|word| !PLATFORM_ARGUMENTS.contains(word)) {
        let (name, value) = word.split_once('=').unwrap_or((word, ""));
        if let Some(value) = expand(value, globals) {
            globals.insert(name.into(), value);
        }
    }
}

/// Fills in `$NAME`, `${NAME}` and `${NAME:-default}`. Returns `None` if only the builder knows a value, or if the
/// result is too long to be an image's name.
fn expand(word: &str, globals: &HashMap<String, String>) -> Option<String> {
    let word = word.replace(['"', '\''], "");
    let mut parts = word.split('$');
    let mut expanded = parts.next()?.to_owned();
    for part in parts {
        let (variable, rest) = match part.strip_prefix('{') {
            Some(braced) => braced.split_once('}')?,
            None => part.split_at(part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len())),
        };
        let value = match variable.split_once(":-") {
            Some((name, default)) => {
                globals.get(name).filter(|value| !value.is_empty()).map_or(default, String::as_str)
            }
            None => globals.get(variable)?,
        };
        expanded.extend([value, rest]);
        if expanded.len() > 1024 {
            return None;
        }
    }
    Some(expanded)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Dockerfile {
        Dockerfile::parse(text, None).unwrap()
    }

    const STAGES: &str = "ARG V=3\nARG BASE=\"python:${V}\"\nfrom --platform=linux/mips gcc AS Tools\nFROM scratch\n\
                          FROM $BASE-${KIND:-slim} as app\nCOPY --from=tools /a /a\nCOPY --from=uv:1 /b /b\nFROM app\n";

    #[test]
    fn images_are_told_from_stages_and_have_their_arguments_filled_in() {
        let file = parse(STAGES);
        assert_eq!(Vec::from_iter(&file.images), ["python:3-slim", "uv:1"]);
        assert_eq!(Vec::from_iter(&file.builder_pulls), ["gcc"]);
        let native = format!("FROM --platform=$BUILDPLATFORM a\nFROM --platform=linux/{} b", native_architecture());
        assert_eq!(Vec::from_iter(&parse(&native).images), ["a", "b"]);
        assert_eq!(file.base.as_deref(), Some("python:3-slim"));
        assert!(!file.reads_context && !file.needs_buildkit);
    }

    #[test]
    fn a_base_image_replaces_only_external_images() {
        let text = Dockerfile::parse(STAGES, Some("mine")).unwrap().render(&[]);
        let froms: Vec<&str> = text.lines().filter(|line| line.starts_with("FROM")).collect();
        assert_eq!(froms, ["FROM mine AS Tools", "FROM scratch", "FROM mine as app", "FROM app"]);
    }

    #[test]
    fn continued_lines_are_joined_and_each_stage_gets_the_preamble() {
        let file = parse("# escape=`\r\nFROM a\r\nRUN one `\r\n# note\r\n\r\n  FROM two\r\n");
        assert_eq!(file.render(&["ARG X".into()]), "# escape=`\nFROM a\nARG X\nRUN one   FROM two\n");
    }

    #[test]
    fn here_documents_become_steps_that_every_builder_knows() {
        let file = parse(
            "# syntax=docker/dockerfile:1\nFROM a\nRUN python3 <<EOF\nfrom os import path\nEOF\n\
             SHELL [\"bash\", \"-c\"]\nRUN <<-END\n\t# kept\n\tEND\nCOPY <<'A' /a\n$x\nA\nRUN echo \"a <<B\" $((1<<2))\n",
        );
        let expected = [
            "FROM a",
            r#"RUN ["/bin/sh","-c","python3 <<EOF\nfrom os import path\nEOF\n"]"#,
            r#"SHELL ["bash", "-c"]"#,
            r##"RUN ["bash","-c","# kept\n"]"##,
            "COPY .sandbox-documents/0/A /a",
            r#"RUN echo "a <<B" $((1<<2))"#,
        ];
        assert_eq!(file.render(&[]).lines().collect::<Vec<_>>(), expected);
        assert!(!file.needs_buildkit && !file.reads_context);
    }

    #[test]
    fn buildkit_is_asked_for_only_by_what_needs_it() {
        for step in [
            "RUN --mount=type=cache,target=/c x",
            "COPY --chmod=755 a b",
            "COPY <<E /a\n$x\nE",
            "ARG TARGETARCH",
            "COPY *.go .",
            r#"ADD ["a", "b", "/c"]"#,
        ] {
            assert!(parse(&format!("FROM a\n{step}")).needs_buildkit, "{step}");
        }
        assert!(!parse("FROM a\nCOPY --link --chown=1 a b\nCOPY *.go b ./\nRUN x --mount").needs_buildkit);
    }

    #[test]
    fn a_workdir_is_traced_to_its_user() {
        assert!(parse("FROM a AS one\nUSER app\nFROM one\nWORKDIR /app").has_users_workdir);
        let file = parse("FROM a\nWORKDIR /a\nUSER app\nFROM b\nUSER 0:0\nWORKDIR /b");
        assert!(!file.has_users_workdir);
        assert_eq!(Vec::from_iter(&file.workdir_images), ["a"]);
    }

    #[test]
    fn faults_are_refused_with_their_line() {
        for (text, start) in [("", "1: there is no"), ("\nRUN a", "2: only ARG"), ("FROM a\nRUN <<E\nb", "2: no line")]
        {
            assert!(Dockerfile::parse(text, None).unwrap_err().starts_with(start), "{text}");
        }
    }
}
