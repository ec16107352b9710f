//! Secrets that their surroundings give away: a URL, a command's flag, or a name such as `API_KEY`.

use super::{MASK, Span, is_random, issued::is_commit_hash, leading};

/// No value or authority is read further, which keeps the work linear.
const MAX_VALUE_BYTES: usize = 4_096;

/// What a name says of its value.
#[derive(Clone, Copy, PartialEq)]
enum Label {
    /// A person may have chosen it, so it can be short.
    Password,
    Token,
    /// It may as well be a key of a cache or a table.
    Key,
}

const LABELS: [(&str, Label); 17] = [
    ("password", Label::Password),
    ("passwd", Label::Password),
    ("passphrase", Label::Password),
    ("_pass", Label::Password),
    ("pwd", Label::Password),
    ("密码", Label::Password),
    ("口令", Label::Password),
    ("secret", Label::Token),
    ("secret_key_base", Label::Token),
    ("token", Label::Token),
    ("credential", Label::Token),
    ("bearer", Label::Token),
    ("authorization: basic", Label::Token),
    ("密钥", Label::Token),
    ("秘钥", Label::Token),
    ("令牌", Label::Token),
    ("key", Label::Key),
];
/// Before "key", these make it a secret whatever digits it has.
const SECRET_KEYS: [&str; 7] = ["api", "access", "secret", "private", "auth", "signing", "master"];
/// Before "key", these make it none.
const OPEN_KEYS: [&str; 8] =
    ["public", "pub", "host", "primary", "foreign", "cache", "sort", "idempotency"];
/// Words with digits that are said of passwords.
const TECHNIQUES: [&str; 10] =
    ["sha", "md5", "argon2", "base64", "pbkdf2", "utf", "aes", "oauth", "rsa", "ed25519"];

/// How a name is joined to its value.
#[derive(Clone, Copy, PartialEq)]
enum Joint {
    /// `NAME=value`, `--name value`, or a value in quotes: it is data, and no word of a sentence.
    Assigned,
    /// A colon, or "is".
    Stated,
    Space,
}

fn within_reach(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_VALUE_BYTES)]
}

/// Whether `value` only stands for a secret, as `$TOKEN`, `<password>` and `***` do.
fn is_placeholder(value: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c));
    value.is_empty()
        || value.contains(MASK)
        || value.starts_with(['{', '<', '['])
        || ["${", "$("].iter().any(|opening| value.starts_with(opening))
        || value.strip_prefix('$').is_some_and(is_name)
        || (value.starts_with('%') && (value.ends_with('%') || value.len() == 2))
        || value.chars().all(|c| "*x.…".contains(c))
}

/// The password in `scheme://user:password@host`.
pub(super) fn find_in_urls(text: &str, spans: &mut Vec<Span>) {
    for (at, separator) in text.match_indices("://") {
        let start = at + separator.len();
        let url = leading(within_reach(&text[start..]), |c| !c.is_whitespace() && c != '"');
        if let Some(span) = password_in(url) {
            spans.push(start + span.start..start + span.end);
        }
    }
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

/// The passwords of `curl -u user:password` and `mysql -ppassword`.
pub(super) fn find_in_commands(text: &str, spans: &mut Vec<Span>) {
    let mut program = "";
    let mut last_word = "";
    let mut start = 0;
    for piece in text.split_inclusive(char::is_whitespace) {
        let word = leading(piece, |c| c.is_ascii_graphic());
        let password = match (program, last_word) {
            ("curl", "-u" | "--user") => word.split_once(':').map(|(_, password)| password),
            ("mysql" | "mysqldump" | "mariadb", _) => word.strip_prefix("-p"),
            _ => None,
        };
        if let Some(password) = password {
            let value = password.trim_start_matches(['\'', '"']);
            let from = start + word.len() - value.len();
            let value = value.trim_end_matches(['\'', '"', '`', ',', '.']);
            if !is_placeholder(value) {
                spans.push(from..from + value.len());
            }
        }
        match word.trim_start_matches('`') {
            name @ ("curl" | "mysql" | "mysqldump" | "mariadb") => program = name,
            "&&" | "|" | ";" => program = "",
            _ => {}
        }
        last_word = word;
        start += piece.len();
    }
}

/// The values in `API_KEY=…`, `"password": "…"`, "the token is …" and "密码是…".
pub(super) fn find_named_values(text: &str, spans: &mut Vec<Span>) {
    // The bytes stay where they are, because only ASCII letters change.
    let lower = text.to_ascii_lowercase();
    for (word, label) in LABELS {
        for (at, _) in lower.match_indices(word) {
            let end = at + word.len();
            let name_goes_on = lower[end..].starts_with(|c: char| c.is_ascii_alphanumeric());
            if name_goes_on && word.is_ascii() {
                continue;
            }
            let Some(label) = refine(label, &text[..at], &text[at..end]) else { continue };
            let is_flag = lower[..at].ends_with("--");
            let Some((joint, span)) = value_after(text, &lower, end) else { continue };
            let joint = match joint {
                Joint::Space if is_flag => Joint::Assigned,
                Joint::Space if !word.is_ascii() => Joint::Stated,
                joint => joint,
            };
            if is_secret(label, joint, &text[span.clone()]) {
                spans.push(span);
            }
        }
    }
}

/// What "key" means after `before`. None if it is no secret.
fn refine(label: Label, before: &str, word: &str) -> Option<Label> {
    if label != Label::Key {
        return Some(label);
    }
    let qualifier = before.strip_suffix([' ', '_', '-']).unwrap_or(before).as_bytes();
    let is_one_of = |words: &[&str]| {
        words.iter().any(|word| {
            let start = qualifier.len().saturating_sub(word.len());
            qualifier[start..].eq_ignore_ascii_case(word.as_bytes())
        })
    };
    if is_one_of(&OPEN_KEYS) {
        return None;
    }
    let is_variable = word == "KEY" && before.ends_with('_');
    Some(if is_variable || is_one_of(&SECRET_KEYS) { Label::Token } else { Label::Key })
}

/// The value of the name that ends at `name_end`.
fn value_after(text: &str, lower: &str, name_end: usize) -> Option<(Joint, Span)> {
    let after_name = within_reach(&lower[name_end..]);
    let rest = after_name.trim_start_matches(['"', '\'', '`', '*']);
    let spaced = skip_owner(rest.trim_start_matches([' ', '\t']));
    let joints = ["=>", ":=", "=", ":", "：", "is:", "is ", "是：", "是", "为", "就是"];
    let (mut joint, rest) = match joints.iter().find_map(|joint| spaced.strip_prefix(joint)) {
        Some(value) if rest.starts_with('=') && !value.starts_with(' ') => (Joint::Assigned, value),
        Some(value) => (Joint::Stated, value),
        None => (Joint::Space, spaced),
    };
    let rest = rest.trim_start_matches([' ', '\t']);
    let mut start = name_end + after_name.len() - rest.len();
    let rest = within_reach(&text[start..]);
    let quoted = [('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”')].iter().find_map(|marks| {
        let (value, _) = rest.strip_prefix(marks.0)?.split_once(marks.1)?;
        Some((marks.0, value))
    });
    let value = match quoted {
        Some((mark, value)) if !value.contains('\n') => {
            start += mark.len_utf8();
            if joint == Joint::Stated && mark != '`' {
                joint = Joint::Assigned;
            }
            value
        }
        _ => bare_value(rest),
    };
    Some((joint, start..start + value.len()))
}

/// Passes over "for staging" in "the password for staging is …".
fn skip_owner(text: &str) -> &str {
    const MAX_OWNER_BYTES: usize = 40;

    if !["for ", "of ", "to "].iter().any(|word| text.starts_with(word)) {
        return text;
    }
    let owner = &text[..text.floor_char_boundary(MAX_OWNER_BYTES)];
    let owner = leading(owner, |c| !",.\n".contains(c));
    let joint = owner.find(" is ").map(|at| at + 1).or(owner.find(": "));
    &text[joint.unwrap_or(0)..]
}

fn bare_value(text: &str) -> &str {
    let value = leading(text, |c| c.is_ascii_graphic() && !"\"'`".contains(c));
    // The next parameter of a URL or a connection string is no part of it.
    let is_parameter = |rest: &str| {
        let name = leading(rest, |c| c.is_ascii_alphanumeric() || c == '_');
        !name.is_empty() && rest[name.len()..].starts_with('=')
    };
    let next = value.match_indices(['&', ';']).find(|(at, _)| is_parameter(&value[at + 1..]));
    value[..next.map_or(value.len(), |(at, _)| at)].trim_end_matches(['.', ',', ';', ':', ')', '}'])
}

/// Whether `value` says where a secret is: in a variable, a file, a call or at an address.
fn is_reference(value: &str) -> bool {
    let is_constant = value.contains('_')
        && value.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    let is_dotted_name = value.contains('.')
        && value.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c))
        && value.rsplit('.').next().is_some_and(|last| !last.contains(|c: char| c.is_numeric()));
    let is_path = ["/", "~/", "./", "../"].iter().any(|start| value.starts_with(start));
    let name = leading(value, |c| c.is_ascii_alphabetic() || "._:".contains(c));
    let is_call = !name.is_empty() && value[name.len()..].starts_with(['(', '[']);
    let is_named = is_constant || is_dotted_name || is_path;
    is_placeholder(value) || is_call || value.contains("://") || (is_named && !is_random(value, 20))
}

fn is_secret(label: Label, joint: Joint, value: &str) -> bool {
    if is_reference(value) {
        return false;
    }
    let is_uuid = value.len() == 36 && value.parse::<uuid::Uuid>().is_ok();
    match label {
        Label::Password => is_password(joint, value),
        Label::Token if joint == Joint::Space => is_random(value, 16) && !is_commit_hash(value),
        Label::Token => is_uuid || is_random(value, 12),
        Label::Key => is_random(value, 16) && !is_commit_hash(value),
    }
}

fn is_password(joint: Joint, value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let is_technique = TECHNIQUES.iter().any(|word| {
        let rest = lower.strip_prefix(word);
        rest.is_some_and(|rest| {
            word.ends_with(char::is_numeric) || rest.starts_with(['1', '2', '5', '-'])
        })
    });
    if is_technique || ["true", "false", "none", "null", "password"].contains(&lower.as_str()) {
        return false;
    }
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    // A question or an exclamation may end the sentence.
    let has_sign = value.trim_end_matches(['?', '!']).contains(|c| "!@#$%^&*+?".contains(c));
    let has_capital = value.contains(|c: char| c.is_ascii_uppercase());
    match joint {
        Joint::Assigned => value.len() >= 4 && !value.starts_with('-'),
        Joint::Stated => value.len() >= 6 && (has_digit || has_sign || is_random(value, 12)),
        Joint::Space => value.len() >= 8 && has_digit && (has_sign || has_capital),
    }
}
