//! Passwords and keys in URLs.

use super::{Span, is_placeholder, is_random, leading, within_reach};

/// The password in `scheme://user:password@host`, and the key in `scheme://key@host`.
pub(super) fn find(text: &str, spans: &mut Vec<Span>) {
    for (at, separator) in text.match_indices("://") {
        let start = at + separator.len();
        let url = leading(within_reach(&text[start..]), |c| !c.is_whitespace() && c != '"');
        if let Some(span) = key_in(url).or_else(|| password_in(url)) {
            spans.push(start + span.start..start + span.end);
        }
    }
}

fn key_in(url: &str) -> Option<Span> {
    let user = leading(url, |c| c.is_ascii_alphanumeric());
    let is_key = url[user.len()..].starts_with('@') && is_random(user, 20);
    if is_key { Some(0..user.len()) } else { None }
}

fn password_in(url: &str) -> Option<Span> {
    let (user, rest) = url.split_once(':')?;
    if user.contains(['/', '?', '[', '{']) && !user.starts_with(['$', '{']) {
        return None;
    }

    let before_path = leading(rest, |c| c != '/');
    let end = match before_path.rfind('@') {
        Some(end) => end,
        // It is a port, or the path of `git@host:team/app`.
        None if user.contains('@') || before_path.bytes().all(|c| c.is_ascii_digit()) => {
            return None;
        }
        // People do not escape the slash in a password.
        None => leading(rest, |c| c.is_ascii()).find('@')?,
    };

    let password = &rest[..end];
    let after_port = password.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_port = after_port.len() < password.len() && after_port.starts_with(['?', ',', '，']);
    if is_port || is_placeholder(password) {
        return None;
    }
    Some(user.len() + 1..user.len() + 1 + end)
}
