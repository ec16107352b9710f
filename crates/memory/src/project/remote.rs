//! One spelling for all the URLs of a remote.

use std::path::Path;

use waystation_protocol::workspace::Remote;

/// The remote that stands for the project, from the output of `git remote -v` in `root`.
///
/// The others do not count, because all projects of one template may have that as their upstream.
pub(super) fn main_remote(listing: &str, root: &Path) -> Option<Remote> {
    let lines = listing.lines().filter_map(|line| line.rsplit_once(" (fetch)"));
    let mut remotes: Vec<_> = lines.filter_map(|(line, _)| line.split_once('\t')).collect();
    remotes.retain(|(name, _)| !["upstream", "template"].contains(name));
    let (_, url) = match remotes[..] {
        [only] => only,
        _ => *remotes.iter().find(|(name, _)| *name == "origin")?,
    };
    Some(of_url(url, root))
}

/// The remote of a clone of the folder `root`.
pub(super) fn of_folder(root: &Path) -> Remote {
    let root = if root.ends_with(".git") { root.parent().unwrap_or(root) } else { root };
    Remote(root.display().to_string())
}

fn of_url(url: &str, root: &Path) -> Remote {
    let local = |path: &str| {
        let path = root.join(path);
        of_folder(&dunce::canonicalize(&path).unwrap_or(path))
    };
    let (authority, path) = match (url.split_once("://"), url.split_once(':')) {
        (Some(("file", path)), _) => return local(path),
        (Some((_, rest)), _) => {
            // A password may have a slash in it, and must not be taken for a part of the path.
            let rest = rest.rsplit('@').next().unwrap_or(rest);
            rest.split_once('/').unwrap_or((rest, ""))
        }
        // One letter before the colon is a drive.
        (_, Some((host, path))) if host.len() > 1 && !host.contains('/') => (host, path),
        _ => return local(url),
    };
    let host = authority.rsplit('@').next().unwrap_or(authority);
    let host = host.split_once(':').map_or(host, |(host, _port)| host).to_lowercase();
    let host = ["www.", "ssh.", "altssh."]
        .iter()
        .find_map(|prefix| host.strip_prefix(prefix))
        .unwrap_or(&host);
    let path = path.split(['?', '#']).next().unwrap_or(path).to_lowercase();
    // Azure DevOps and Bitbucket have these in the URLs of one protocol only.
    let parts = path.split('/').filter(|part| !["", "~", "_git", "v3", "scm"].contains(part));
    let path = parts.collect::<Vec<_>>().join("/");
    Remote(format!("{host}/{}", path.strip_suffix(".git").unwrap_or(&path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_url_is_one_remote_without_its_password() {
        let remote = |url: &str| super::of_url(url, Path::new("/nowhere")).0;
        for url in [
            "git@example.com:team/app.git",
            "example.com:/Team/App/",
            "ssh://git@ssh.example.com:443/team/app.git",
            "https://bot:pass/word@www.example.com/team/app.git/",
            "git://EXAMPLE.com/team/app",
            "https://example.com/team/_git/app",
        ] {
            assert_eq!(remote(url), "example.com/team/app", "{url}");
        }
    }

    #[test]
    fn an_upstream_does_not_stand_for_the_project() {
        let main_remote = |names: &[&str]| {
            let listing: String =
                names.iter().map(|name| format!("{name}\thost:{name} (fetch)\n")).collect();
            super::main_remote(&listing, Path::new("/nowhere")).map(|remote| remote.0)
        };
        assert_eq!(main_remote(&["backup", "origin", "upstream"]).unwrap(), "host/origin");
        assert_eq!(main_remote(&["github", "upstream"]).unwrap(), "host/github");
        assert_eq!([main_remote(&["upstream"]), main_remote(&["one", "two"])], [None, None]);
    }
}
