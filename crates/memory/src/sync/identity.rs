//! Which workspaces of two stations are one project.

use waystation_protocol::memory_sync::OfferedProject;

fn folder_name(project: &OfferedProject) -> Option<&str> {
    project.root.rsplit(['/', '\\']).next()
}

/// Whether `clone` has the folder of `origin` as its remote, as after `git clone HOST:PATH`.
fn is_clone_of(clone: &OfferedProject, origin: &OfferedProject) -> bool {
    let remote = clone.repository.remote.as_ref();
    let path = remote.and_then(|remote| remote.0.split_once('/')).map(|(_host, path)| path);
    let root = origin.root.to_lowercase().replace('\\', "/");
    // A path on a host may start at the home folder.
    path.is_some_and(|path| root.ends_with(&format!("/{}", path.to_lowercase())))
}

/// Paths say little between machines, so it goes by the remote and the first commit.
fn is_same(one: &OfferedProject, other: &OfferedProject) -> bool {
    let (ours, theirs) = (&one.repository, &other.repository);
    let shares_history = !ours.root_commits.is_disjoint(&theirs.root_commits);
    let is_history_unknown = ours.root_commits.is_empty() || theirs.root_commits.is_empty();
    if ours.remote.is_some() && ours.remote == theirs.remote {
        return shares_history || is_history_unknown;
    }

    // Two projects made from one template share a first commit too, so that alone is not enough.
    let lacks_remote = ours.remote.is_none() || theirs.remote.is_none();
    shares_history
        && (is_clone_of(one, other)
            || is_clone_of(other, one)
            || (lacks_remote && folder_name(one) == folder_name(other)))
}

/// Whether some project on another machine could fit both.
pub(super) fn are_alike(one: &OfferedProject, other: &OfferedProject) -> bool {
    let shares_history = !one.repository.root_commits.is_disjoint(&other.repository.root_commits);
    is_same(one, other) || (shares_history && folder_name(one) == folder_name(other))
}

/// The one of `theirs` that is the project `own`, by its index. If either station has several that fit,
/// there is none: two workspaces that are apart on one machine must not be joined through another.
pub(super) fn counterpart(
    own: &OfferedProject,
    ours: &[&OfferedProject],
    theirs: &[&OfferedProject],
) -> Option<usize> {
    let mut fitting = theirs.iter().enumerate().filter(|(_, other)| is_same(own, other));
    let (at, other) = fitting.next()?;
    let rivals = ours.iter().filter(|each| is_same(each, other)).count();
    (fitting.next().is_none() && rivals == 1).then_some(at)
}

#[cfg(test)]
mod tests {
    use waystation_protocol::{
        text::Name,
        workspace::{CommitId, Remote, Repository},
    };

    use super::*;

    fn project(root: &str, commit: &str, remote: &str) -> OfferedProject {
        let repository = Repository {
            root_commits: commit.split_whitespace().map(|id| CommitId(id.into())).collect(),
            remote: (!remote.is_empty()).then(|| Remote(remote.into())),
        };
        OfferedProject { key: Name::fitted("key"), root: root.into(), repository }
    }

    #[test]
    fn a_project_is_known_by_its_remote_or_by_its_history_and_name() {
        let hosted = project("/home/me/app", "1", "host/team/app");
        let private = project("/home/me/app", "1", "");
        for (one, other, is_one) in [
            (&hosted, project("C:\\work\\clone", "1", "host/team/app"), true),
            (&hosted, project("/shallow", "", "host/team/app"), true),
            (&hosted, project("/home/me/app", "2", "host/team/app"), false),
            (&hosted, project("/home/me/app", "1", "host/team/other"), false),
            (&hosted, project("/copy", "1", "laptop/home/me/app"), true),
            (&private, project("/copy", "1", "laptop/app"), true),
            (&private, project("C:\\work\\app", "1", ""), true),
            (&private, project("/home/me/from-the-same-template", "1", ""), false),
            (&private, project("/home/me/app", "2", ""), false),
        ] {
            assert_eq!([is_same(one, &other), is_same(&other, one)], [is_one; 2], "{other:?}");
        }
    }

    #[test]
    fn a_project_that_fits_two_is_matched_with_neither() {
        let [one, twin, other] = ["/a/app", "/b/app", "/c/app"].map(|root| project(root, "1", ""));
        assert_eq!(counterpart(&one, &[&one], &[&other]), Some(0));
        assert_eq!(counterpart(&one, &[&one, &twin], &[&other]), None);
        assert_eq!(counterpart(&other, &[&other], &[&one, &twin]), None);
    }
}
