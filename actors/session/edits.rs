//! Notices when two sessions edit one file, so that they can talk before they undo each other's work.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use waystation_protocol::{
    ids::SessionId,
    text::Name,
    time::{Timestamp, spoken},
};
use waystation_rules::{direct, world::World};

use super::replies;

/// Two edits are this close together, or they are taken for unrelated work.
const WINDOW: Duration = Duration::from_secs(5 * 60);
/// The most files that are remembered. Edits of further ones go unnoticed until some have aged.
const MAX_FILES: usize = 4096;

/// The recent edits, by the file's whole path. Two worktrees of one repository therefore never meet.
#[derive(Default)]
pub(super) struct Edits(BTreeMap<PathBuf, Editors>);

#[derive(Default)]
struct Editors {
    last_edits: BTreeMap<SessionId, Timestamp>,
    /// Each session that has been told, with the session that it was told of.
    told: BTreeSet<(SessionId, SessionId)>,
}

impl Edits {
    /// Notes an edit. Returns what to tell `session`, if another has just edited the same file.
    pub fn note(&mut self, world: &World, session: SessionId, file: PathBuf) -> Option<String> {
        self.0.retain(|_, editors| {
            editors.last_edits.retain(|_, at| world.now.since(*at) < WINDOW);
            !editors.last_edits.is_empty()
        });
        if self.0.len() >= MAX_FILES && !self.0.contains_key(&file) {
            return None;
        }

        let name = Name::fitted(&file.file_name()?.to_string_lossy()).quoted();
        let Editors { last_edits, told } = self.0.entry(file).or_default();
        last_edits.insert(session.clone(), world.now);
        let is_news = |other: &SessionId| {
            *other != session && !told.contains(&(session.clone(), other.clone()))
        };
        let others = last_edits.iter().filter(|(other, _)| is_news(other));
        let open = others.filter_map(|(other, at)| Some((world.author(other)?, *at)));
        let (other, at) = open.max_by_key(|(_, at)| *at)?;
        told.insert((session.clone(), other.seat.session.clone()));

        let ago = spoken(world.now.since(at).max(Duration::from_secs(1)));
        let advice = if direct::may_write(world, &session, &other).is_ok() {
            format!("To agree on who changes what, {}", replies::direct_call(&other, None))
        } else {
            "Tell your user or your master, if you both go on with it.".into()
        };
        Some(format!(
            "waystation: the session {} edited {name} in this checkout too, {ago} ago. Read the file \
             again before you change it. {advice}\n",
            other.label(),
        ))
    }
}
