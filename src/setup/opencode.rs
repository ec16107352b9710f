//! What opencode gets: the server, and the plugin without which its sessions have no id, no memory and no wake.

use std::path::PathBuf;

use super::{
    Added, Client, Edit, Part, Placed, SERVER, Site,
    json::{Dialect, Json},
    own_file::{OwnFile, PLUGIN_MARK},
    user_file::UserFile,
};
use crate::root::variable;

/// Longer than a wait for mail.
const TIMEOUT_MS: u32 = 150_000;

pub const PLUGIN: OwnFile = OwnFile {
    mark: PLUGIN_MARK,
    text: || include_str!("../../templates/opencode-plugin.js").into(),
    loss: "sessions get no memory, and mail wakes none",
};

pub fn parts(site: &Site) -> Vec<Placed> {
    let dir = variable("XDG_CONFIG_HOME")
        .map_or(site.home.join(".config"), PathBuf::from)
        .join("opencode");
    // opencode merges these files, and this is the order in which they win.
    let files = ["opencode.jsonc", "opencode.json", "config.json"].map(|name| dir.join(name));
    let has_server = |path: &&PathBuf| {
        UserFile::read(path).is_ok_and(|file| Server.server(&file.text()).is_some())
    };
    let config = files
        .iter()
        .find(has_server)
        .or(files.iter().find(|path| path.exists()))
        .unwrap_or(&files[1])
        .clone();
    vec![
        (config, Part::OpencodeServer),
        (dir.join("plugins").join("waystation.js"), Part::OpencodePlugin),
    ]
}

fn parse(text: &str) -> anyhow::Result<Json> {
    Json::parse(text, Dialect::CommentsAndCommas)
}

pub struct Server;

impl Edit for Server {
    fn add(&self, site: &Site, text: &str) -> anyhow::Result<Added> {
        site.check_literal(Client::Opencode, &["{env:", "{file:"])?;
        let file = parse(text)?;
        file.set(&["mcp", SERVER, "type"], &"local")?;
        file.set(&["mcp", SERVER, "command"], &site.words(&[]))?;
        file.set_default(&["mcp", SERVER, "timeout"], &TIMEOUT_MS)?;
        file.added()
    }

    fn server(&self, text: &str) -> Option<Vec<String>> {
        parse(text).ok()?.server(&["mcp", SERVER])
    }

    fn remove(&self, site: &Site, text: &str, original: &str) -> anyhow::Result<String> {
        parse(text)?.without_server(site, &["mcp", SERVER], &parse(original)?)
    }
}
