//! Secrets whose own form gives them away: tokens with their issuer's prefix, and private keys.
//!
//! The prefixes are those that the issuers publish. The rule set of gitleaks lists most of them.

use super::{Span, is_random, leading, longest_stretch};

/// No name or word starts with one of these, so whatever follows is a token.
const DISTINCT_PREFIXES: &str = "\
    sk-ant- sk-proj- sk-svcacct- sk-admin- sk-or-v1- \
    ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- glptt- gldt- glrt- gloas- glcbt- glsa_ glc_ \
    xoxa- xoxb- xoxe- xoxe. xoxp- xoxr- xoxs- xapp- \
    sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ whsec_ sq0atp- sq0csp- \
    shpat_ shpca_ shppa_ shpss_ AIza GOCSPX- ya29. ATATT3 AGE-SECRET-KEY-1 \
    dop_v1_ doo_v1_ dor_v1_ dckr_pat_ pypi-AgE rubygems_ lin_api_ PMAK- ops_eyJ \
    sntrys_ sntryu_ pscale_tkn_ pscale_pw_ tskey- xkeysib- sb_secret_ wspair1 \
    hooks.slack.com/services/ discord.com/api/webhooks/";
/// Names start like this too, as `npm_config_cache` does, so a random part must follow.
const COMMON_PREFIXES: &str = "\
    sk- hf_ npm_ gsk_ xai- pplx- r8_ nvapi- ntn_ secret_ sbp_ pul- dapi hvs. hvb. dp.pt. dp.st. \
    SG. key- fo1_ nfp_ lsv2_ tvly- AKCp LTAI AKID ABSK";
/// An AWS access key starts with one of these, and has 16 more capitals and digits.
const AWS_PREFIXES: [&str; 4] = ["AKIA", "ASIA", "ABIA", "ACCA"];
const AWS_KEY_CHARS: usize = 20;
/// The fewest characters after a distinct prefix. Anything shorter is taken for an example.
const MIN_TAIL_CHARS: usize = 12;
const MIN_RANDOM_CHARS: usize = 20;

fn is_in_token(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.+/=".contains(c)
}

pub(super) fn find_tokens(text: &str, spans: &mut Vec<Span>) {
    let mut start = 0;
    for piece in text.split_inclusive(|c| !is_in_token(c)) {
        let run = leading(piece, is_in_token);
        // Prose has few runs that are this long, so most text costs one pass.
        if run.len() > MIN_TAIL_CHARS {
            let found = prefixed(run).into_iter().chain(aws_keys(run)).chain(web_token(run));
            spans.extend(found.map(|span| start + span.start..start + span.end));
        }
        start += piece.len();
    }
}

/// The token that starts `text`. Only one whose prefix has a dot or a slash has more of them.
fn token_at<'a>(text: &'a str, prefix: &str) -> &'a str {
    if prefix.contains(['.', '/']) {
        return text.trim_end_matches('.');
    }
    leading(text, |c| !"./".contains(c))
}

fn prefixed(run: &str) -> Vec<Span> {
    let distinct = DISTINCT_PREFIXES.split(' ').map(|prefix| (prefix, true));
    let common = COMMON_PREFIXES.split(' ').map(|prefix| (prefix, false));
    let mut spans = Vec::new();
    for (prefix, is_distinct) in distinct.chain(common) {
        // Each part of the run is judged once for a prefix, which keeps the work linear.
        let mut judged = 0;
        for (at, _) in run.match_indices(prefix) {
            let starts_a_word = !run[..at].ends_with(|c: char| c.is_ascii_alphanumeric());
            if at < judged || !(starts_a_word || is_distinct) {
                continue;
            }
            let token = token_at(&run[at..], prefix);
            let tail = token.get(prefix.len()..).unwrap_or_default();
            judged = at + token.len();
            let is_secret = if is_distinct && starts_a_word {
                tail.len() >= MIN_TAIL_CHARS
            } else {
                is_random(tail, MIN_RANDOM_CHARS) && !is_commit_hash(tail)
            };
            if is_secret {
                spans.push(at..judged);
            }
        }
    }
    spans
}

pub(super) fn is_commit_hash(value: &str) -> bool {
    value.len() == 40 && value.bytes().all(|c| c.is_ascii_hexdigit())
}

fn aws_keys(run: &str) -> Vec<Span> {
    let mut spans = Vec::new();
    let mut start = 0;
    for word in run.split(|c: char| !c.is_ascii_alphanumeric()) {
        let is_key = word.len() == AWS_KEY_CHARS
            && AWS_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
            && !word.contains(|c: char| c.is_ascii_lowercase());
        if is_key {
            spans.push(start..start + word.len());
        }
        start += word.len() + 1;
    }
    spans
}

/// A JSON Web Token: two JSON objects in base64, and a signature.
fn web_token(run: &str) -> Option<Span> {
    let start = run.find("eyJ")?;
    let token = run[start..].trim_end_matches('.');
    let (_, claims) = token.split_once(".eyJ")?;
    if claims.contains('.') { Some(start..start + token.len()) } else { None }
}

/// Keys in PEM or OpenPGP armour, also on one line, and also if either end has been cut off.
pub(super) fn find_private_keys(text: &str, spans: &mut Vec<Span>) {
    let markers = armour_lines(text);
    for (at, (line, is_begin)) in markers.iter().enumerate() {
        let next = markers.get(at + 1);
        let last = at.checked_sub(1).map(|before| &markers[before]);
        let span = match (is_begin, last, next) {
            (true, _, Some((end, false))) => line.start..end.end,
            (true, _, _) => {
                let limit = next.map_or(text.len(), |(next, _)| next.start);
                let words = text[line.end..limit].split_inclusive(char::is_whitespace);
                line.start..line.end + base64_length(words)
            }
            (false, Some((_, true)), _) => continue,
            (false, _, _) => {
                let limit = last.map_or(0, |(last, _)| last.end);
                let mut words = text[limit..line.start].split_inclusive(char::is_whitespace).rev();
                // The last line of a key may be short.
                let short = words.next().map_or(0, str::len);
                line.start - short - base64_length(words)..line.end
            }
        };
        // A sentence may name the two lines without holding a key.
        if longest_stretch(&text[span.clone()]).len() >= MIN_RANDOM_CHARS {
            spans.push(span);
        }
    }
}

/// The first and last lines of private keys, and which of the two each is.
fn armour_lines(text: &str) -> Vec<(Span, bool)> {
    let mut lines: Vec<(Span, bool)> = Vec::new();
    let mut searched = 0;
    for (at, words) in text.match_indices("PRIVATE KEY") {
        let before = &text[searched.min(at)..at];
        let before = before.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == ' ');
        let label = &text[searched.min(at) + before.len()..at];
        let start = searched.min(at) + before.trim_end_matches('-').len();
        let after = &text[at + words.len()..];
        let after = after.strip_prefix(" BLOCK").unwrap_or(after).trim_start_matches('-');
        searched = text.len() - after.len();
        if label.starts_with("BEGIN") || label.starts_with("END") {
            lines.push((start..searched, label.starts_with("BEGIN")));
        }
    }
    lines
}

/// The bytes of the first `words` that are blank, or long stretches of base64.
fn base64_length<'a>(words: impl Iterator<Item = &'a str>) -> usize {
    let is_base64 = |word: &&str| {
        let word = word.trim();
        let is_full_line = word.len() >= MIN_RANDOM_CHARS && word.is_ascii();
        word.is_empty() || is_full_line || word.ends_with('=')
    };
    words.take_while(is_base64).map(str::len).sum()
}
