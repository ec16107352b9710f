//! What DSH gets: our plugin, and a patch that loads it into every profile in place of dsh-waystone.

use std::{fs, ops::Range, path::PathBuf};

use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Serialize};
use waystation_protocol::{config::expand_home, to_json};
use waystation_sqlite::disk::listed;

use super::{
    Added, Edit, Part, Placed, SERVER, Site,
    own_file::{OwnFile, PLUGIN_MARK},
};
use crate::root::variable;

const BEGIN: &str =
    "# waystation-managed-patch: `waystation setup` rewrites the lines up to its end";
const END: &str = "# /waystation-managed-patch";
const DOCUMENT_END: &str = "...";
/// An empty list, which cannot be appended to.
const EMPTY: &str = "[]";

pub const PLUGIN: OwnFile = OwnFile {
    mark: PLUGIN_MARK,
    text: || include_str!("../../templates/dsh-plugin.mjs").into(),
    loss: "DSH has no waystation tool",
};

fn folder(site: &Site) -> PathBuf {
    variable("DSH_HOME").map_or(site.home.join(".dsh"), |folder| expand_home(folder.into()))
}

fn plugin_file(site: &Site) -> PathBuf {
    folder(site).join("plugins").join("waystation.mjs")
}

/// The plugin comes first, because a running DSH loads a changed patch at once.
pub fn parts(site: &Site) -> Vec<Placed> {
    vec![
        (plugin_file(site), Part::DshPlugin),
        (folder(site).join("cordis.patch.yml"), Part::DshPatch),
    ]
}

/// The records that dsh-waystone has kept, if there are any.
pub fn old_data(site: &Site) -> Option<PathBuf> {
    let data = folder(site).join("waystone").join("data");
    if data.is_dir() { Some(data) } else { None }
}

fn has_old_plugin(site: &Site) -> bool {
    listed(&folder(site).join("profiles")).any(|profile| {
        fs::read_to_string(profile.join("package.json"))
            .is_ok_and(|manifest| manifest.contains("dsh-waystone"))
    })
}

/// An entry of the patch. It is written as JSON, which is YAML too, so no path needs other quoting.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Entry {
    Insert { insert: [Row; 1] },
    Disable { id: String, disabled: bool },
}

#[derive(Serialize, Deserialize)]
struct Row {
    id: String,
    name: String,
    config: RowConfig,
}

#[derive(Serialize, Deserialize)]
struct RowConfig {
    command: Vec<String>,
}

/// Where our lines are in `text`.
fn ours(text: &str) -> anyhow::Result<Option<Range<usize>>> {
    let Some(begin) = text.find(BEGIN) else { return Ok(None) };
    let end = begin
        + text[begin..].find(END).with_context(|| format!("the line {END} is missing"))?
        + END.len();
    Ok(Some(begin..end + usize::from(text[end..].starts_with('\n'))))
}

/// Where the line starts that ends the YAML document, if there is one.
fn document_end(text: &str) -> Option<usize> {
    let is_end = |line: &&str| line.split('#').next().map(str::trim_end) == Some(DOCUMENT_END);
    let before: usize =
        text.split_inclusive('\n').take_while(|line| !is_end(line)).map(str::len).sum();
    (before < text.len()).then_some(before)
}

/// The lines that say something.
fn content(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| {
        !matches!(line.split('#').next().map(str::trim), Some("" | "---" | DOCUMENT_END))
    })
}

fn without_empty_list(text: &str) -> String {
    let empty = content(text).next().filter(|line| line.trim_start().starts_with(EMPTY));
    let keep = |line: &str| {
        if Some(line.trim_end_matches('\n')) == empty {
            line.replacen(EMPTY, "", 1).trim_start().into()
        } else {
            line.to_owned()
        }
    };
    text.split_inclusive('\n').map(keep).collect()
}

pub struct Patch;

impl Edit for Patch {
    fn add(&self, site: &Site, text: &str) -> anyhow::Result<Added> {
        let url = url::Url::from_file_path(std::path::absolute(plugin_file(site))?);
        let name = url.map_err(|()| anyhow!("the plugin's path makes no URL"))?.into();
        let row = Row { id: SERVER.into(), name, config: RowConfig { command: site.words(&[]) } };
        let mut entries = vec![Entry::Insert { insert: [row] }];
        // Both would register the same three tools.
        if has_old_plugin(site) {
            entries.push(Entry::Disable { id: "waystone".into(), disabled: true });
        }

        let mut text = without_empty_list(text);
        let first = content(&text).next().unwrap_or("-");
        ensure!(first.trim_start().starts_with('-'), "it is no list with a `-` before each entry");
        let indent = &first[..first.len() - first.trim_start().len()];
        let lines: String =
            entries.iter().map(|entry| format!("{indent}- {}\n", to_json(entry))).collect();
        let block = format!("{BEGIN}\n{lines}{END}\n");

        match ours(&text)?.or_else(|| document_end(&text).map(|at| at..at)) {
            Some(old) => text.replace_range(old, &block),
            None if text.is_empty() || text.ends_with('\n') => text += &block,
            None => text += &format!("\n{block}"),
        }
        Ok(Added::Text(text))
    }

    fn server(&self, text: &str) -> Option<Vec<String>> {
        let line = content(&text[ours(text).ok()??]).next()?;
        match serde_json::from_str(line.trim_start().strip_prefix('-')?).ok()? {
            Entry::Insert { insert: [row] } => Some(row.config.command),
            Entry::Disable { .. } => None,
        }
    }

    fn remove(&self, _: &Site, text: &str, original: &str) -> anyhow::Result<String> {
        let Some(old) = ours(text)? else { return Ok(text.into()) };
        let rest = format!("{}{}", &text[..old.start], &text[old.end..]);
        // DSH does not start with a patch file that holds no list.
        let needs_list =
            content(&rest).next().is_none() && !(rest.trim().is_empty() && original.is_empty());
        Ok(if needs_list { format!("{rest}{EMPTY}\n") } else { rest })
    }
}
