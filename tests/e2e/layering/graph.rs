//! Reads a crate's source, and resolves each path in it to the file that defines the item.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use syn::buffer::{Cursor, TokenBuffer};
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ImplItem, Item, Lit, Meta, UseTree};

/// The segments of a path. A module is identified by its path from the crate's root.
type Segments = Vec<String>;

/// For each file, the files that it imports, each with one of the imported items.
type FileGraph<'a> = BTreeMap<&'a str, BTreeMap<&'a str, String>>;

/// Bounds the chain of re-exports that is followed, because glob imports may form a loop.
const MAX_REEXPORTS: usize = 8;

#[derive(Default)]
struct Module {
    /// The file that holds the module, relative to the folder of the crate's root.
    file: String,
    /// The module that the whole file is, which differs from this one if this one is inline.
    file_module: Segments,
    defined: BTreeSet<String>,
    /// The path behind each name that a `use` brings into scope.
    imported: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    paths: BTreeSet<Segments>,
    methods_called: BTreeSet<String>,
}

/// A crate's modules, without the code under `#[cfg(test)]`.
pub struct Crate {
    root_folder: PathBuf,
    modules: BTreeMap<Segments, Module>,
}

/// What a path refers to: an item of a module, or the module itself.
struct Target {
    module: Segments,
    item: Option<String>,
}

impl Crate {
    pub fn read(root_file: &Path) -> Self {
        let root_folder = root_file.parent().unwrap();
        let mut code = Self { root_folder: root_folder.to_owned(), modules: BTreeMap::new() };
        code.read_file(Vec::new(), root_file, root_folder);
        code
    }

    pub fn top_level_modules(&self) -> Vec<String> {
        self.modules.keys().filter(|path| path.len() == 1).map(|path| path[0].clone()).collect()
    }

    /// Returns each file with its own top-level module and another one that it imports from, or through.
    pub fn top_level_imports(&self) -> BTreeSet<(&str, &str, String)> {
        let mut imports = BTreeSet::new();
        for (scope, module) in &self.modules {
            let Some(from) = scope.first() else { continue };
            for prefix in module.paths.iter().flat_map(|path| (1..=path.len()).map(|end| &path[..end])) {
                let to = self.resolve(scope, prefix, MAX_REEXPORTS).and_then(|target| target.module.into_iter().next());
                imports.extend(to.filter(|to| to != from).map(|to| (module.file.as_str(), from.as_str(), to)));
            }
        }
        imports
    }

    /// Returns the files outside the modules `except` that use `name`: a part of a path, or a dot and a method.
    pub fn files_that_use(&self, name: &str, except: &[&str]) -> BTreeSet<&str> {
        let wanted = split(name);
        let uses_name = |module: &Module| match name.strip_prefix('.') {
            Some(method) => module.methods_called.contains(method),
            None => module.paths.iter().any(|path| path.windows(wanted.len()).any(|part| part == wanted)),
        };
        let outside = self.modules.iter().filter(|(path, _)| !except.iter().any(|own| path.starts_with(&split(own))));
        outside.filter(|(_, module)| uses_name(module)).map(|(_, module)| module.file.as_str()).collect()
    }

    /// Describes the shortest import circle through each file that is in one.
    pub fn circles(&self) -> Vec<String> {
        let graph = self.file_graph();
        let mut circles = BTreeSet::new();
        for mut circle in graph.keys().filter_map(|file| shortest_circle(&graph, file)) {
            // Starts at the first file by name, so that each circle is reported once.
            let first = (0..circle.len()).min_by_key(|&index| circle[index]).unwrap();
            circle.rotate_left(first);
            circle.push(circle[0]);
            let steps = circle.windows(2).map(|pair| format!(" -({})-> {}", graph[pair[0]][pair[1]], pair[1]));
            circles.insert(circle[0].to_owned() + &steps.collect::<String>());
        }
        circles.into_iter().collect()
    }

    /// Returns the imports between files, without those between a module and its own descendants.
    fn file_graph(&self) -> FileGraph<'_> {
        let mut graph = FileGraph::new();
        for (scope, from) in &self.modules {
            for target in from.paths.iter().filter_map(|path| self.resolve(scope, path, MAX_REEXPORTS)) {
                let to = &self.modules[&target.module];
                if !from.file_module.starts_with(&to.file_module) && !to.file_module.starts_with(&from.file_module) {
                    let item = graph.entry(&from.file).or_default().entry(&to.file).or_insert_with(|| "mod".into());
                    if let Some(name) = target.item {
                        *item = name;
                    }
                }
            }
        }
        graph
    }

    /// Resolves a path that is written in the module `scope`. Returns `None` for what the crate does not define.
    fn resolve(&self, scope: &[String], path: &[String], depth: usize) -> Option<Target> {
        let mut target = Target { module: scope.to_vec(), item: None };
        for (index, name) in path.iter().enumerate() {
            match name.as_str() {
                "crate" => target.module.clear(),
                "super" => target.module.truncate(target.module.len().checked_sub(1)?),
                "self" => {}
                _ => target = self.look_up(&target.module, name, index + 1 == path.len(), depth)?,
            }
            if target.item.is_some() {
                break;
            }
        }
        Some(target)
    }

    /// Finds a name in a module. If a child and a function share the name, the last segment means the function.
    fn look_up(&self, scope: &[String], name: &str, is_last: bool, depth: usize) -> Option<Target> {
        let module = &self.modules[scope];
        let depth = depth.checked_sub(1)?;
        let child = || {
            let path = [scope, &[name.to_owned()]].concat();
            self.modules.contains_key(&path).then_some(Target { module: path, item: None })
        };
        let item = || {
            if module.defined.contains(name) {
                return Some(Target { module: scope.to_vec(), item: Some(name.to_owned()) });
            }
            self.resolve(scope, module.imported.get(name)?, depth)
        };
        let through_glob = |glob: &Segments| {
            // A glob cannot supply the first segment of its own path.
            let source = (glob[0] != name).then(|| self.resolve(scope, glob, depth))??;
            source.item.is_none().then(|| self.look_up(&source.module, name, is_last, depth))?
        };
        let found = if is_last { item().or_else(child) } else { child().or_else(item) };
        found.or_else(|| module.globs.iter().find_map(through_glob))
    }

    /// Reads the module `path` from `file`. The files of its children are in `folder`.
    fn read_file(&mut self, path: Segments, file: &Path, folder: &Path) {
        let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        let items = syn::parse_file(&text).unwrap_or_else(|error| panic!("{}: {error}", file.display())).items;
        self.read_items(path.clone(), &path, file, folder, &items);
    }

    fn read_items(&mut self, path: Segments, file_module: &[String], file: &Path, folder: &Path, items: &[Item]) {
        let name = file.strip_prefix(&self.root_folder).unwrap().display().to_string();
        let mut module = Module { file: name, file_module: file_module.to_vec(), ..Module::default() };
        for item in items {
            let (attributes, name) = attributes_and_name(item);
            if is_for_tests(attributes) {
                continue;
            }
            let Item::Mod(child) = item else {
                module.defined.extend(name.map(ToString::to_string));
                module.visit_item(item);
                continue;
            };
            let child_path = [&path[..], &[child.ident.to_string()]].concat();
            let child_folder = folder.join(child.ident.to_string());
            if let Some((_, items)) = &child.content {
                self.read_items(child_path, file_module, file, &child_folder, items);
            } else if let Some(relative) = path_attribute(attributes) {
                let child_file = file.with_file_name(relative);
                self.read_file(child_path, &child_file, child_file.parent().unwrap());
            } else {
                let flat = child_folder.with_extension("rs");
                let child_file = if flat.exists() { flat } else { child_folder.join("mod.rs") };
                self.read_file(child_path, &child_file, &child_folder);
            }
        }
        self.modules.insert(path, module);
    }
}

impl Module {
    fn add_use(&mut self, mut path: Segments, tree: &UseTree) {
        let (ident, alias) = match tree {
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(path.clone(), tree);
                }
                return;
            }
            UseTree::Glob(_) => {
                self.paths.insert(path.clone());
                return self.globs.push(path);
            }
        };
        if ident != "self" {
            path.push(ident.to_string());
        }
        self.imported.insert(alias.unwrap_or_else(|| path[path.len() - 1].clone()), path.clone());
        self.paths.insert(path);
    }

    /// Collects the paths and method calls in a macro's or an attribute's tokens, which `syn` leaves unparsed.
    fn add_tokens(&mut self, mut cursor: Cursor) {
        let mut follows_dot = false;
        while let Some((_, next)) = cursor.token_tree() {
            let mut rest = next;
            if let Some((inside, ..)) = cursor.any_group() {
                self.add_tokens(inside);
            } else if let Some((first, _)) = cursor.ident() {
                let mut path = vec![first.to_string()];
                while let Some((segment, after)) = skip(rest, ':').and_then(|rest| skip(rest, ':')?.ident()) {
                    path.push(segment.to_string());
                    rest = after;
                }
                if !follows_dot || path.len() > 1 {
                    self.paths.insert(path);
                } else if rest.any_group().is_some() {
                    self.methods_called.extend(path);
                }
            }
            follows_dot = skip(cursor, '.').is_some();
            cursor = rest;
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(Vec::new(), &item.tree);
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(function) if is_for_tests(&function.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    /// Skips `pub(in path)`, which imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        self.methods_called.insert(call.method.to_string());
        visit::visit_expr_method_call(self, call);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_tokens(TokenBuffer::new2(call.tokens.clone()).begin());
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.visit_path(&list.path);
        self.add_tokens(TokenBuffer::new2(list.tokens.clone()).begin());
    }
}

/// Returns the files of the shortest circle through `start`, found breadth first.
fn shortest_circle<'a>(graph: &FileGraph<'a>, start: &'a str) -> Option<Vec<&'a str>> {
    let mut routes = VecDeque::from([vec![start]]);
    let mut seen = BTreeSet::new();
    while let Some(route) = routes.pop_front() {
        for &next in graph.get(route[route.len() - 1]).into_iter().flat_map(BTreeMap::keys) {
            if next == start {
                return Some(route);
            }
            if seen.insert(next) {
                routes.push_back([&route[..], &[next]].concat());
            }
        }
    }
    None
}

fn attributes_and_name(item: &Item) -> (&[Attribute], Option<&syn::Ident>) {
    match item {
        Item::Const(item) => (&item.attrs, Some(&item.ident)),
        Item::Enum(item) => (&item.attrs, Some(&item.ident)),
        Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
        Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
        Item::Static(item) => (&item.attrs, Some(&item.ident)),
        Item::Struct(item) => (&item.attrs, Some(&item.ident)),
        Item::Trait(item) => (&item.attrs, Some(&item.ident)),
        Item::Type(item) => (&item.attrs, Some(&item.ident)),
        Item::Union(item) => (&item.attrs, Some(&item.ident)),
        Item::Impl(item) => (&item.attrs, None),
        Item::Mod(item) => (&item.attrs, None),
        Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.filter_map(|attribute| attribute.parse_args::<syn::Ident>().ok()).any(|condition| condition == "test")
}

fn path_attribute(attributes: &[Attribute]) -> Option<String> {
    let attribute = attributes.iter().find(|attribute| attribute.path().is_ident("path"))?;
    let Meta::NameValue(pair) = &attribute.meta else { return None };
    let Expr::Lit(syn::ExprLit { lit: Lit::Str(path), .. }) = &pair.value else { return None };
    Some(path.value())
}

/// Returns the cursor after `punctuation`, if that comes next.
fn skip(cursor: Cursor, punctuation: char) -> Option<Cursor> {
    cursor.punct().filter(|(found, _)| found.as_char() == punctuation).map(|(_, rest)| rest)
}

fn split(path: &str) -> Segments {
    path.split("::").map(str::to_owned).collect()
}
