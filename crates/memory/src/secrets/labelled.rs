//! Secrets that a name such as `API_KEY` gives away.

use super::{Span, is_placeholder, is_random, issued::is_commit_hash, leading, within_reach};

/// What a name says of its value.
#[derive(Clone, Copy, PartialEq)]
enum Label {
    /// A person may have chosen it, so it can be short.
    Password,
    Token,
    /// It may as well be a key of a cache or a table.
    Key,
}

const LABELS: [(&str, Label); 20] = [
    ("password", Label::Password),
    ("passwd", Label::Password),
    ("passphrase", Label::Password),
    ("_pass", Label::Password),
    ("pwd", Label::Password),
    ("pw", Label::Password),
    ("密码", Label::Password),
    ("口令", Label::Password),
    ("secret", Label::Token),
    ("secret_key_base", Label::Token),
    ("token", Label::Token),
    ("credential", Label::Token),
    ("bearer", Label::Token),
    ("authorization", Label::Token),
    ("sessionid", Label::Token),
    ("authorization: basic", Label::Token),
    ("密钥", Label::Token),
    ("秘钥", Label::Token),
    ("令牌", Label::Token),
    ("key", Label::Key),
];
/// After one of these words, "key" means a secret, and is judged as a token is.
const SECRET_KEYS: [&str; 7] = ["api", "access", "secret", "private", "auth", "signing", "master"];
/// After one of these words, "key" does not mean a secret.
const OPEN_KEYS: [&str; 8] =
    ["public", "pub", "host", "primary", "foreign", "cache", "sort", "idempotency"];
/// At the end of a longer name, these make it a setting, as in `PASSWORD_REGEX`.
const SETTINGS: [&str; 9] =
    ["id", "name", "file", "path", "regex", "pattern", "chars", "field", "header"];
/// Values that say what a password is like.
const DESCRIPTIONS: [&str; 9] =
    ["true", "false", "none", "null", "password", "string", "required", "optional", "missing"];
/// What may stand between a name and its value. Of two with one start, the longer comes first.
const SEPARATORS: &str = "=>|:=|=|:|：|is:|is now |is set to |is |was |changed to |to |\
    是：|是|为|就是|改成了|改成|改为|换成了|换成|设为|设成|设置为|设置成";
/// Names of algorithms and encodings, which have digits but are not passwords.
const TECHNIQUES: [&str; 10] =
    ["sha", "md5", "argon2", "base64", "pbkdf2", "utf", "aes", "oauth", "rsa", "ed25519"];

/// How a name is joined to its value.
#[derive(Clone, Copy, PartialEq)]
enum Separator {
    /// `NAME=value`, `--name value`, or a value in quotes: it is data, and no word of a sentence.
    Assigned,
    /// A colon, or "is".
    Stated,
    Space,
}

/// What follows a name.
struct Value {
    separator: Separator,
    span: Span,
    /// It opens a bracket that its line closes, as a call does.
    is_expression: bool,
}

/// The values in `API_KEY=…`, `"password": "…"`, "the token is …" and "密码是…".
pub(super) fn find(text: &str, spans: &mut Vec<Span>) {
    // The bytes stay where they are, because only ASCII letters change.
    let lower = text.to_ascii_lowercase();
    for (word, label) in LABELS {
        let found = lower.match_indices(word).map(|(at, _)| at..at + word.len());
        spans.extend(found.filter_map(|word| secret_after(text, &lower, word, label)));
    }
}

/// The secret of the name that has `word` in it.
fn secret_after(text: &str, lower: &str, word: Span, label: Label) -> Option<Span> {
    let before = &text[..word.start];
    let typed = &text[word.clone()];
    let is_in_name = |c: char| typed.is_ascii() && (c.is_ascii_alphanumeric() || "_-".contains(c));
    let suffix = leading(within_reach(&lower[word.end..]), is_in_name);
    let is_setting = suffix.rsplit(['_', '-']).next().is_some_and(|last| SETTINGS.contains(&last));
    if is_setting || suffix.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return None;
    }

    let label = refine(label, before, typed)?;
    let Value { separator, span, is_expression } =
        value_after(text, lower, word.end + suffix.len())?;
    let value = &text[span.clone()];
    let is_variable = typed.is_ascii() && !typed.contains(|c: char| c.is_ascii_lowercase());
    let ends_line = text[span.end..].chars().next().is_none_or(|next| "\r\n".contains(next));
    let separator = match separator {
        // `PASSWORD_TIMEOUT=3600` is a setting, and `PASSWORD_PROD=…` is judged by its shape.
        Separator::Space if !suffix.is_empty() => return None,
        _ if !suffix.is_empty() && is_quantity(value) => return None,
        _ if !suffix.is_empty() => Separator::Stated,
        Separator::Space if before.ends_with("--") => Separator::Assigned,
        Separator::Space if !typed.is_ascii() => Separator::Stated,
        // It is a line of YAML.
        Separator::Stated
            if is_variable
                && text[word.end..].starts_with(": ")
                && (ends_line || value.len() >= 10) =>
        {
            Separator::Assigned
        }
        separator => separator,
    };

    // In a shell or an .env file, a dot makes no reference.
    let is_literal = is_variable && suffix.is_empty() && text[word.end..].starts_with('=');
    let is_named = is_reference(value) || (is_dotted_name(value) && !is_literal);
    if is_expression || is_named {
        return None;
    }
    if is_secret(label, separator, value) { Some(span) } else { None }
}

/// Whether `value` is a number, with or without a unit.
fn is_quantity(value: &str) -> bool {
    let unit = value.trim_start_matches(|c: char| c.is_ascii_digit());
    unit.len() < value.len() && unit.len() <= 4 && unit.chars().all(|c| c.is_ascii_lowercase())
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
fn value_after(text: &str, lower: &str, name_end: usize) -> Option<Value> {
    let after_name = within_reach(&lower[name_end..]);
    if let Some(content) = element_content(after_name) {
        let span = name_end + 1..name_end + 1 + content.len();
        return Some(Value { separator: Separator::Assigned, span, is_expression: false });
    }

    let rest = after_name.trim_start_matches(['"', '\'', '`', '*', '\\', ']']);
    let spaced = skip_owner(rest.trim_start_matches([' ', '\t']));
    let (mut separator, rest) =
        match SEPARATORS.split('|').find_map(|separator| spaced.strip_prefix(separator)) {
            Some(value) if rest.starts_with('=') && !value.starts_with(' ') => {
                (Separator::Assigned, value)
            }
            Some(value) => (Separator::Stated, skip_line_break(value)),
            None if spaced.len() == after_name.len()
                && lower[..name_end].ends_with(|c: char| c.is_ascii()) =>
            {
                return None;
            }
            None => (Separator::Space, spaced),
        };
    let rest = rest.trim_start_matches([' ', '\t']);
    let mut start = name_end + after_name.len() - rest.len();
    let line = leading(within_reach(&text[start..]), |c| c != '\n');

    let marks = [("\"", "\""), ("\\\"", "\\\""), ("'", "'"), ("`", "`"), ("“", "”")];
    let quoted = marks.into_iter().find_map(|(opening, closing)| {
        let (value, _) = line.strip_prefix(opening)?.split_once(closing)?;
        Some((opening, value))
    });
    let value = match quoted {
        Some((mark, value)) => {
            start += mark.len();
            if separator == Separator::Stated && mark != "`" {
                separator = Separator::Assigned;
            }
            value
        }
        None if separator == Separator::Assigned => {
            grouped_value(line).unwrap_or_else(|| bare_value(line))
        }
        None => bare_value(line),
    };

    let name = leading(value, |c| c.is_ascii_alphanumeric() || "._:".contains(c));
    let is_closed =
        |(opening, closing)| value[name.len()..].starts_with(opening) && line.contains(closing);
    let is_expression = [('(', ')'), ('[', ']'), ('{', '}'), ('<', '>')].into_iter().any(is_closed);
    Some(Value { separator, span: start..start + value.len(), is_expression })
}

/// The word in `<password>…</password>`, where `text` starts at the first `>`.
fn element_content(text: &str) -> Option<&str> {
    let text = text.strip_prefix('>')?;
    let content = leading(text, |c| c.is_ascii_graphic() && c != '<');
    if text[content.len()..].starts_with("</") { Some(content) } else { None }
}

/// Passes on to the next line if `text` ends its own, and the next is one word.
fn skip_line_break(text: &str) -> &str {
    let Some(next) = text.trim_start_matches([' ', '\r']).strip_prefix('\n') else { return text };
    let is_one_word = leading(next, |c| c != '\n').split_whitespace().count() == 1;
    if is_one_word { next } else { text }
}

/// An app password, which has four groups of four letters.
fn grouped_value(line: &str) -> Option<&str> {
    let is_group = |word: &&str| word.len() == 4 && word.chars().all(|c| c.is_ascii_lowercase());
    let groups = leading(line, |c| c.is_ascii_alphanumeric() || c == ' ').split(' ');
    let is_grouped = groups.take(4).filter(is_group).count() == 4;
    if is_grouped { Some(&line[..4 * 4 + 3]) } else { None }
}

/// Passes over "for staging" in "the password for staging is …".
fn skip_owner(text: &str) -> &str {
    const MAX_OWNER_BYTES: usize = 40;

    if !["for ", "of ", "to "].iter().any(|word| text.starts_with(word)) {
        return text;
    }
    let owner = &text[..text.floor_char_boundary(MAX_OWNER_BYTES)];
    let owner = leading(owner, |c| !",.\n".contains(c));
    let separator = owner.find(" is ").map(|at| at + 1).or(owner.find(": "));
    &text[separator.unwrap_or(0)..]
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

/// Whether `value` says where a secret is: in a variable, a file or at an address.
fn is_reference(value: &str) -> bool {
    let is_constant = value.contains('_')
        && value.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    let is_path = ["/", "~/", "./", "../"].iter().any(|start| value.starts_with(start))
        || (value.contains('/') && is_dotted_name(value));
    let is_named = (is_constant || is_path) && !is_random(value, 20);
    is_named || is_placeholder(value) || value.contains("://")
}

/// Whether `value` is like `process.env.TOKEN` or `secret.yml`.
fn is_dotted_name(value: &str) -> bool {
    value.contains('.')
        && value.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c))
        && value.rsplit('.').next().is_some_and(|last| !last.contains(|c: char| c.is_numeric()))
        && !is_random(value, 20)
}

fn is_secret(label: Label, separator: Separator, value: &str) -> bool {
    let is_uuid = value.len() == 36 && value.parse::<uuid::Uuid>().is_ok();
    match label {
        Label::Password => is_password(separator, value),
        Label::Token if separator == Separator::Space => {
            is_random(value, 16) && !is_commit_hash(value)
        }
        Label::Token => is_uuid || is_random(value, 12),
        Label::Key => is_random(value, 16) && !is_commit_hash(value),
    }
}

fn is_password(separator: Separator, value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let is_technique = TECHNIQUES.iter().any(|word| {
        let rest = lower.strip_prefix(word);
        rest.is_some_and(|rest| {
            word.ends_with(char::is_numeric) || rest.starts_with(['1', '2', '5', '-'])
        })
    });
    if is_technique || DESCRIPTIONS.contains(&lower.as_str()) {
        return false;
    }
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    // A question or an exclamation may end the sentence.
    let has_sign = value.trim_end_matches(['?', '!']).contains(|c| "!@#$%^&*+?".contains(c));
    let has_capital = value.contains(|c: char| c.is_ascii_uppercase());
    match separator {
        Separator::Assigned => value.len() >= 4 && !value.starts_with('-'),
        Separator::Stated => value.len() >= 6 && (has_digit || has_sign || is_random(value, 12)),
        Separator::Space => value.len() >= 8 && has_digit && (has_sign || has_capital),
    }
}
