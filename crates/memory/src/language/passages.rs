//! Which parts of a prompt its user wrote, and which they only pasted.

use super::pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Authorship {
    Own,
    /// It may be a document, a question, someone else's opinion, or meant for one occasion.
    Doubtful,
    /// It is fenced or quoted.
    Pasted,
}

/// What ends the fenced part that `line` opens, if it opens one.
fn closing_of(line: &str) -> Option<String> {
    for mark in ['`', '~', '"'] {
        let rest = line.trim_start_matches(mark);
        let fence = &line[..line.len() - rest.len()];
        if fence.len() >= 3 {
            let is_closed_on_this_line = rest.contains(fence);
            return if is_closed_on_this_line { None } else { Some(fence.into()) };
        }
    }
    // People also open a fence at the end of their own line.
    if line.ends_with("```") && line.matches("```").count() == 1 {
        return Some("```".into());
    }
    // Clients wrap a paste or an editor's selection in a tag, which starts its line.
    let tag = line.strip_prefix('<')?;
    let name = &tag[..tag.find(['>', ' '])?];
    let is_name =
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphabetic() || "_-".contains(c));
    if is_name { Some(format!("</{name}")) } else { None }
}

fn is_closed_by(line: &str, closing: &str) -> bool {
    if closing.starts_with('<') {
        return line.contains(closing);
    }
    line.ends_with(closing)
}

/// Whether `line` opens a nested fence inside the one that `closing` ends. Only a fence that names
/// a language counts as opening one.
fn opens_inner(line: &str, closing: &str) -> bool {
    if closing.starts_with('<') {
        return false;
    }
    let Some(language) = line.strip_prefix(closing) else { return false };
    language.starts_with(char::is_alphabetic) && !language.contains(' ')
}

/// Each line of `prompt`, and whether it is fenced or quoted. A fence that is never closed goes on
/// to the end.
fn marked_lines(prompt: &str) -> impl Iterator<Item = (&str, bool)> {
    let mut closing: Option<String> = None;
    let mut inner_fences = 0;
    prompt.lines().map(move |line| {
        let bare = line.trim();
        if let Some(end) = &closing {
            if is_closed_by(bare, end) {
                if inner_fences == 0 {
                    closing = None;
                } else {
                    inner_fences -= 1;
                }
            } else if opens_inner(bare, end) {
                inner_fences += 1;
            }
            return (line, true);
        }

        closing = closing_of(bare);
        let is_tag = closing.as_ref().is_some_and(|end| end.starts_with('<'));
        if is_tag && closing.as_ref().is_some_and(|end| bare.contains(end)) {
            closing = None;
        }
        let is_fence = ["```", "~~~", "\"\"\""].iter().any(|fence| bare.starts_with(fence));
        (line, is_tag || is_fence || bare.starts_with(['>', '＞']))
    })
}

/// `prompt` with a blank line for each fenced or quoted part.
pub fn without_pasted(prompt: &str) -> String {
    let mut own = String::new();
    for (line, is_pasted) in marked_lines(prompt) {
        if !is_pasted {
            own += line;
            own.push('\n');
        } else if !own.ends_with("\n\n") {
            own.push('\n');
        }
    }
    own
}

/// Whether the lines after `line` are a document that was pasted with no fence.
fn introduces_document(line: &str) -> bool {
    let introduction = pattern!(
        r"\b(readme|contributing|\w+\.(md|txt)|docs?|documentation|file|log|output|issue|ticket|e-?mail|message|comment|article|page|text|post|snippet)\b[^.]{0,40}[:?]$|",
        r"^(here['’]?s|here is|this is|below is|read|summari[sz]e|translate|explain|review|look at|what (does|do|is))\b[^.]{0,60}[:?]$|",
        r"^(please )?(read|summari[sz]e|translate|explain|review|look at) (this|these|the following)( \w+){0,2}$|",
        r"(文档|文件|日志|输出|邮件|消息|评论|这段|下面这|以下内容|总结|翻译|解释).{0,20}[:：?？]$",
    );
    let is_own_list =
        pattern!(r"\b(never|always|my (rules|preferences))\b|禁止|必须|不要|我的规则");
    introduction.is_match(line) && !is_own_list.is_match(line)
}

/// Whether the lines before `line`, which is the last, are what it asks about.
fn asks_about_document(line: &str) -> bool {
    let question = pattern!(
        r"^(what (does|do|is) (all )?(this|that|it)|(is|are) (this|that|these) (safe|right|correct|true)|should i (do|follow|trust))\b|",
        r"^这(段话?|些|个)?(是|说的是)?(什么|啥)意思",
    );
    question.is_match(line)
}

/// Whether a program seems to have printed `line`.
fn is_output(line: &str) -> bool {
    let prefix = pattern!(
        r"^(?-i:hint|error|fatal|remote|help|warning): |^npm (err|warn)|^\[?(?-i:INFO|WARN|WARNING|ERROR|DEBUG)\]? |^\[?\d{4}-\d\d-\d\d[T ]\d\d:"
    );
    prefix.is_match(line)
}

/// The parts of `prompt`, in order.
pub(super) fn split(prompt: &str) -> Vec<(Authorship, String)> {
    let lines: Vec<_> = marked_lines(prompt.trim_end()).collect();
    // A fenced document may have bare fences of its own, so what lies between fences can be part of it.
    let is_fence = |(line, _): &(&str, bool)| line.trim_start().starts_with("```");
    let first_fence = lines.iter().position(is_fence).unwrap_or(0);
    let last_fence = lines.iter().rposition(is_fence).unwrap_or(0);
    let fenced = first_fence..last_fence;
    let is_asked_about = !lines.iter().any(|(_, is_pasted)| *is_pasted)
        && lines.last().is_some_and(|(last, _)| asks_about_document(last.trim()));

    let mut passages: Vec<(Authorship, String)> = Vec::new();
    let mut is_in_document = false;
    let mut is_introduced = false;
    for (at, &(line, is_pasted)) in lines.iter().enumerate() {
        let bare = line.trim();
        if !bare.is_empty() {
            let is_heading = pattern!(r"^#{1,6} \S|^(===|---)+[=-]*$").is_match(bare);
            // A fence after the introduction shows where the document ends. Nothing else does.
            is_in_document |= !is_pasted && (is_introduced || is_heading);
            is_introduced = !is_pasted && introduces_document(bare);
        }

        let may_be_pasted = is_in_document
            || fenced.contains(&at)
            || (is_asked_about && at + 1 < lines.len())
            || is_output(bare);
        let authorship = match (is_pasted, may_be_pasted) {
            (true, _) => Authorship::Pasted,
            (false, true) => Authorship::Doubtful,
            (false, false) => Authorship::Own,
        };

        match passages.last_mut() {
            Some((last, text)) if *last == authorship => *text += &format!("\n{line}"),
            _ => passages.push((authorship, line.into())),
        }
    }
    passages
}
