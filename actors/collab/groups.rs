//! The dispatch groups that this station leads: one for each project.

use std::collections::BTreeMap;

use waystation_protocol::{
    ids::{CollabId, SessionId},
    session::DispatchRole,
};
use waystation_rules::summary::Summary;

use crate::hub::Hub;

/// The root of a project. None for a session that has none, and for a group of release 0.2.
type ProjectRoot = Option<String>;

struct Owner {
    master: SessionId,
    project: ProjectRoot,
}

#[derive(Default)]
pub(super) struct LedGroups {
    open: BTreeMap<CollabId, Owner>,
    /// The id of each project's group whose creation has been asked for. A second master's call gets
    /// the same id, so that the project does not get two groups.
    reserved: BTreeMap<ProjectRoot, CollabId>,
}

impl LedGroups {
    pub fn note(&mut self, summary: &Summary) {
        let Some(group) = summary.group.as_ref().filter(|it| it.led_from.is_none()) else { return };
        self.forget(summary.id);
        if !summary.state.has_ended() {
            let led =
                Owner { master: group.master.session.clone(), project: group.project.clone() };
            self.open.insert(summary.id, led);
        }
    }

    pub fn forget(&mut self, id: CollabId) {
        self.open.remove(&id);
        self.reserved.retain(|_, reserved| *reserved != id);
    }

    pub fn led_by(&self, session: &SessionId) -> Option<CollabId> {
        self.find(|group| group.master == *session)
    }

    /// The group that `session` leads, or else that of its project. A session that is no master also
    /// finds the station's only group from another folder.
    pub fn of(&self, hub: &Hub, session: &SessionId) -> Option<CollabId> {
        let listed = hub.directory.sessions.get(session);
        let is_master =
            listed.is_some_and(|it| it.profile.dispatch_role == Some(DispatchRole::Master));
        let project = project_of(hub, session);
        self.led_by(session)
            .or_else(|| self.find(|group| group.project == project))
            .or_else(|| self.find(|group| group.project.is_none()))
            .or_else(|| self.find(|_| !is_master && self.open.len() == 1))
    }

    /// The group that `master` would take over, or else the id for a new one.
    pub fn reserve(&mut self, hub: &Hub, master: &SessionId, new: CollabId) -> CollabId {
        match self.of(hub, master) {
            Some(id) => id,
            None => *self.reserved.entry(project_of(hub, master)).or_insert(new),
        }
    }

    fn find(&self, is_it: impl Fn(&Owner) -> bool) -> Option<CollabId> {
        self.open.iter().find(|(_, group)| is_it(group)).map(|(id, _)| *id)
    }
}

fn project_of(hub: &Hub, session: &SessionId) -> ProjectRoot {
    Some(hub.directory.sessions.get(session)?.profile.project.as_ref()?.workspace.root.clone())
}
