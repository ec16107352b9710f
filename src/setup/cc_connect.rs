//! Makes a cc-connect project's Claude Code a dispatch master.

use std::{
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use serde::Deserialize;
use toml_edit::{DocumentMut, Item, Table};
use waystation_protocol::config::built_in::CLAUDE_TOOL_PREFIXES;

use super::{Added, Edit, Site, everyday_tools, toml, user_file::UserFile};

const BEGIN: &str = "<!-- waystation-master-prompt -->";
const END: &str = "<!-- /waystation-master-prompt -->";
const CONFIG: &str = "config.toml";
const TOOLS: &str = "allowed_tools";
const PROMPT: &str = "append_system_prompt";
const ROLE: &str = "WAYSTATION_ROLE";
/// Never `ws_dispatch_approve`: that is for the user of a claimed session.
const MASTERS_TOOLS: [&str; 7] = [
    "ws_create_collab",
    "ws_end_collab",
    "ws_leave_collab",
    "ws_dispatch_claim",
    "ws_dispatch_release",
    "ws_dispatch_rules_reload",
    "ws_dispatch_spawn",
];
/// In a turn that mail has started, cc-connect asks nobody, and denies all that is not allowed. With
/// these, a master that a result has woken can still merge and test.
const MASTERS_COMMANDS: [&str; 13] = [
    "git merge",
    "cargo test",
    "go test",
    "npm test",
    "npm run test",
    "pnpm test",
    "yarn test",
    "pytest",
    "python -m pytest",
    "make test",
    "make check",
    "mvn test",
    "dotnet test",
];
pub const RESTART: [&str; 3] = ["cc-connect", "daemon", "restart"];

/// cc-connect reads the file of `--config`, else `config.toml` in its folder, else its own. Its folder
/// is the service's, or may be this one. Another program's `config.toml` is passed over.
pub fn config_file(site: &Site, given: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    #[derive(Deserialize)]
    struct Service {
        work_dir: PathBuf,
    }

    if let Some(given) = given {
        return Ok(std::path::absolute(given)?);
    }
    let own = site.home.join(".cc-connect");
    let service = fs::read(own.join("daemon.json"))
        .ok()
        .and_then(|bytes| serde_json::from_slice::<Service>(&bytes).ok());
    let here = std::env::current_dir().ok().map(|folder| folder.join(CONFIG));
    let here = here.filter(|path| projects(path).is_ok_and(|projects| !projects.is_empty()));
    let of_service =
        service.map(|service| service.work_dir.join(CONFIG)).filter(|path| path.exists());
    Ok(here.or(of_service).unwrap_or_else(|| own.join(CONFIG)))
}

/// A cc-connect project that runs Claude Code.
pub struct Project {
    pub name: String,
    pub is_master: bool,
}

pub fn projects(path: &Path) -> anyhow::Result<Vec<Project>> {
    let read = || {
        let file = UserFile::read(path)?;
        ensure!(
            file.content.is_some(),
            "it is not there; set cc-connect up first, or name its file with --config"
        );
        toml::parse(&file.text())
    };
    let file = read().with_context(|| format!("{} cannot be used", path.display()))?;

    let project = |project: &Table| {
        let agent = project.get("agent")?;
        if agent.get("type").and_then(Item::as_str) != Some("claudecode") {
            return None;
        }
        let role = || agent.get("options")?.get("env")?.get(ROLE)?.as_str();
        Some(Project {
            name: project.get("name")?.as_str()?.into(),
            is_master: role() == Some("master"),
        })
    };
    let Some(projects) = file.get("projects").and_then(Item::as_array_of_tables) else {
        return Ok(Vec::new());
    };
    Ok(projects.iter().filter_map(project).collect())
}

/// Makes the project of this name a master.
pub struct Master<'a>(pub &'a str);

impl Master<'_> {
    /// The project's `agent` table. A project that has been renamed is recognised by our prompt in it.
    fn agent<'a>(&self, file: &'a mut DocumentMut) -> Option<&'a mut Item> {
        let projects = file.get_mut("projects")?.as_array_of_tables_mut()?;
        let is_named = |project: &Table| project.get("name").and_then(Item::as_str) == Some(self.0);
        let has_prompt = |project: &Table| {
            let prompt = || project.get("agent")?.get("options")?.get(PROMPT)?.as_str();
            prompt().is_some_and(|prompt| prompt.contains(BEGIN))
        };
        let at =
            projects.iter().position(is_named).or_else(|| projects.iter().position(has_prompt))?;
        projects.get_mut(at)?.get_mut("agent")
    }
}

fn tools() -> impl Iterator<Item = String> {
    let ours = everyday_tools().chain(MASTERS_TOOLS);
    let ours = ours.flat_map(|tool| CLAUDE_TOOL_PREFIXES.map(|prefix| format!("{prefix}{tool}")));
    ours.chain(MASTERS_COMMANDS.map(|command| format!("Bash({command}:*)")))
}

/// The user's prompt, and where ours is in it.
fn prompt(options: &Item) -> anyhow::Result<(String, Option<Range<usize>>)> {
    let text = options
        .get(PROMPT)
        .map_or(Some(""), Item::as_str)
        .with_context(|| format!("its {PROMPT} is not text"))?;
    let Some(begin) = text.find(BEGIN) else { return Ok((text.into(), None)) };
    let length = text[begin..]
        .find(END)
        .with_context(|| format!("its {PROMPT} has {BEGIN} but no {END}"))?;
    Ok((text.into(), Some(begin..begin + length + END.len())))
}

impl Edit for Master<'_> {
    fn add(&self, site: &Site, text: &str) -> anyhow::Result<Added> {
        let mut file = toml::parse(text)?;
        let ours = site.root.master_prompt()?;
        ensure!(!ours.contains(END), "master-prompt.md holds {END}, which marks its end");
        ensure!(
            !ours.contains("${"),
            "cc-connect would take the ${{ in master-prompt.md for a variable"
        );

        let options =
            toml::table(self.agent(&mut file).context("it has no such project")?, "options")?;
        toml::extend(options, TOOLS, tools())?;
        let (mut whole, marked) = prompt(options)?;
        let ours = format!("{BEGIN}\n{}\n{END}", ours.trim());
        match marked {
            Some(marked) if site.syncs_prompt => whole.replace_range(marked, &ours),
            Some(_) => {}
            None if whole.is_empty() => whole = ours,
            None => whole += &format!("\n\n{ours}"),
        }
        toml::set(options, PROMPT, whole)?;
        toml::set(toml::table(options, "env")?, ROLE, "master")?;
        Ok(Added::Text(toml::print(&file, text)))
    }

    fn remove(&self, _: &Site, text: &str, original: &str) -> anyhow::Result<String> {
        let mut file = toml::parse(text)?;
        let mut original = toml::parse(original)?;
        let original_agent = self.agent(&mut original).map(|agent| &*agent);
        let before = original_agent.and_then(|agent| agent.get("options"));
        let Some(agent) = self.agent(&mut file) else { return Ok(text.into()) };
        if agent.get("options").is_none() {
            return Ok(text.into());
        }

        let options = toml::table(agent, "options")?;
        let added: Vec<_> = tools()
            .filter(|tool| !toml::has(before.and_then(|before| before.get(TOOLS)), tool))
            .collect();
        if let Some(list) = toml::keys(options)?.get_mut(TOOLS).and_then(Item::as_array_mut) {
            list.retain(|tool| added.iter().all(|ours| tool.as_str() != Some(ours)));
        }

        if let (whole, Some(marked)) = prompt(options)? {
            let head = &whole[..marked.start];
            let rest =
                format!("{}{}", head.strip_suffix("\n\n").unwrap_or(head), &whole[marked.end..]);
            if rest.is_empty() {
                // The key stays only if the user had it, with an empty prompt.
                let with_empty_prompt = match before {
                    Some(before) if prompt(before).is_ok_and(|(text, _)| text.is_empty()) => {
                        Some(before)
                    }
                    _ => None,
                };
                toml::restore(options, PROMPT, with_empty_prompt)?;
            } else {
                toml::set(options, PROMPT, rest)?;
            }
        }

        if options.get("env").and_then(|env| env.get(ROLE)?.as_str()) == Some("master") {
            toml::restore(
                toml::table(options, "env")?,
                ROLE,
                before.and_then(|before| before.get("env")),
            )?;
        }

        toml::prune(options, TOOLS, before)?;
        toml::prune(options, "env", before)?;
        toml::prune(agent, "options", original_agent)?;
        Ok(toml::print(&file, text))
    }
}

#[cfg(test)]
mod tests {
    use super::MASTERS_TOOLS;

    #[test]
    fn each_tool_that_a_master_is_allowed_exists() {
        for name in MASTERS_TOOLS {
            assert!(actors::tools::CATALOGUE.iter().any(|tool| tool.name == name), "{name}");
        }
    }
}
