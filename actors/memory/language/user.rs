//! The user's own words: finding a quote in them, and what they demand.

use super::pattern;
use crate::protocol::text::clip;

pub const MIN_QUOTE_CHARS: usize = 4;
/// Of a longer sentence, this much is kept on each side of the quote.
const AROUND_CHARS: usize = 200;

/// Single spaces, and a line break only where a new sentence may start.
pub fn tidy(typed: &str) -> String {
    let mut tidy = String::new();
    for line in typed.lines() {
        let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
        if !tidy.is_empty() && !line.is_empty() {
            let is_wrapped =
                line.starts_with(char::is_lowercase) || tidy.ends_with([',', ':', '，', '：']);
            tidy.push(if is_wrapped { ' ' } else { '\n' });
        }
        tidy += &line;
    }
    tidy
}

/// Where the sentences of a tidy text end.
fn sentence_ends(text: &str) -> impl Iterator<Item = usize> {
    let ends = pattern!(r"\b(e\.g|i\.e|etc|vs)\. |[.!?]+ |[。！？\n]+").find_iter(text);
    ends.filter(|end| !end.as_str().starts_with(char::is_alphabetic))
        .map(|end| end.end())
        .chain([text.len()])
}

/// The whole sentence of a tidy `prompt` that has `quote`, so that "push" cannot be quoted out of
/// "never push" unseen.
pub fn sentence_with(prompt: &str, quote: &str) -> Option<String> {
    let (flat, quote) = (prompt.replace('\n', " "), tidy(quote).replace('\n', " "));
    let from = flat.find(&quote)?;
    let to = from + quote.len();
    let start = sentence_ends(prompt).take_while(|end| *end <= from).last().unwrap_or(0);
    let end = sentence_ends(prompt).find(|end| *end >= to)?;
    let (before, after) = (&flat[start..from], &flat[to..end]);
    let before = match before.char_indices().nth_back(AROUND_CHARS) {
        Some((at, _)) => format!("…{}", &before[at..]),
        None => before.into(),
    };
    let lead_in =
        lead_in(prompt, start, from).map(|lead_in| format!("{lead_in} … ")).unwrap_or_default();
    Some(format!("{lead_in}{before}{quote}{}", clip(after, AROUND_CHARS)).trim().into())
}

/// What introduces the list that the quote at `from` is in, as "Never do these:" does, unless the
/// sentence that begins at `start` has it.
fn lead_in(prompt: &str, start: usize, from: usize) -> Option<String> {
    let (item, opening) =
        (pattern!(r"^([-*•]|\d+[.、)）])"), pattern!(r"[:：] ([-*•]|\d+[.、)）])"));
    let mut line_end = prompt[from..].find('\n').map_or(prompt.len(), |length| from + length);
    for line in prompt[..line_end].rsplit('\n') {
        let line_start = line_end - line.len();
        if let Some(colon) = opening.find(line).map(|found| line_start + found.start()) {
            let begin = sentence_ends(prompt).take_while(|end| *end <= colon).last().unwrap_or(0);
            return (colon < start)
                .then(|| format!("{}:", clip(&prompt[begin..colon], AROUND_CHARS)));
        }
        line_end = line_start.checked_sub(1).filter(|_| item.is_match(line))?;
    }
    None
}

fn is_question(sentence: &str) -> bool {
    let asks = pattern!(
        r"[?？](\W{0,3}$| |$)|[吗呢][。！]?$|是否|要不要|是不是|能不能|该不该|为什么|",
        r"^(should|shall|can|could|would|is|are|does|do (we|you|i)|why|how|what)\b",
    );
    asks.is_match(sentence.trim())
}

/// Whether `quote` says "all projects", and its `sentence` means it. When in doubt it does not.
pub fn is_for_all_projects(quote: &str, sentence: &str) -> bool {
    let everywhere = pattern!(
        r"\b(all|every|each|any|across)( of)?( my| our| the| your)?( future)? (projects?|repos?|repositor(y|ies)|workspaces?|codebases?)\b|",
        r"(所有|全部|每一?个|任何|一切)的?(项目|仓库|工程|工作区)|全局(规则|规约|生效)",
    );
    let clause_end = pattern!(r"[,;:，；：]| but ");
    let denial = pattern!(
        r"\b(not|no|unlike|except|rather than|instead of)\b|n['’]t\b|不|非|别|没|无需|除了|(这|本|该|当前)个?\S{0,6}[里中内下]的?$"
    );
    // "Don't do it in any project" denies the deed, and "not in all projects" the scope.
    let is_emphasis = pattern!(r"^(any|任何)");
    let retraction = pattern!(
        r"^\W*((do|does) not|don['’]t|doesn['’]t) need|^[就则都]?(不必|不用了|不一定|就算了|并非|并不|不都|未必)|",
        r"^ (of|in|within|under|inside) (this|that|the|our)\b|\b(only here|here only|is wrong)\b|是不对|是错|只在[这此本]",
    );
    let means_it = |scope: regex_lite::Match| {
        let clause = clause_end.split(&sentence[..scope.start()]).last().unwrap_or_default();
        (is_emphasis.is_match(scope.as_str()) || !denial.is_match(clause))
            && !retraction.is_match(&sentence[scope.end()..])
    };
    everywhere.is_match(quote)
        && !is_question(sentence)
        && everywhere.find_iter(sentence).all(means_it)
}

/// Whether a tidy prompt may state a standing demand. The session's model is the judge.
pub fn states_demand(prompt: &str) -> bool {
    let demand = pattern!(
        r"\b(from now on|going forward|in (the )?future|don['’]t ever|do not ever|every time you|remember (to|that))\b|",
        r"(^|[,:-] |\b(please|and|but|you|should|must) )(always|never)\b|\b(must|mustn['’]t)\b|",
        r"^\W*(please )?(do not|don['’]t)\b|(^|[，,])请?(不要|别再)|以后|今后|从现在|禁止|严禁|必须|不许|不准|永远|一律|始终|记住|都要|都不要",
    );
    let mut start = 0;
    sentence_ends(prompt).any(|end| {
        let sentence = &prompt[std::mem::replace(&mut start, end)..end];
        // A tag question, as in "from now on use pnpm, ok?", asks for nothing but assent.
        let sentence =
            pattern!(r"[,，] ?(ok|okay|right|please|好吗|行吗|可以吗)[?？]\s*$|never mind|don['’]t (worry|know)")
                .replace_all(sentence, "");
        demand.is_match(&sentence) && !is_question(&sentence)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_comes_with_its_whole_sentence() {
        let prompt = tidy(
            "Fix main.rs first.  Never, e.g. on Fridays,\r\n  force-push to main!\n- 以后都用 pnpm。然后继续",
        );
        let sentence = |quote| sentence_with(&prompt, quote);
        assert_eq!(sentence("force-push").unwrap(), "Never, e.g. on Fridays, force-push to main!");
        assert_eq!(sentence("Fridays,\nforce-push to main!"), sentence("force-push"));
        assert_eq!(sentence("都用 pnpm").unwrap(), "- 以后都用 pnpm。");
        assert_eq!(sentence("always force-push"), None);
        for (list, quote, whole) in [
            (
                "Hi. Never do these:\n- push\n- skip tests\nThen fix it",
                "skip tests",
                "Never do these: … - skip tests",
            ),
            ("Never do these:\n- push\n- skip tests\nThen fix it", "fix it", "Then fix it"),
            ("Never do these:\n- push\n- skip tests", "push", "Never do these: - push"),
            ("Never do these:\n1. push\n2. skip tests", "push", "Never do these: … push"),
            ("禁止：\n1、强推\n2、跳过测试", "跳过测试", "禁止: … 2、跳过测试"),
        ] {
            assert_eq!(sentence_with(&tidy(list), quote).unwrap(), whole);
        }
    }

    #[test]
    fn a_rule_is_global_only_if_the_user_plainly_says_so() {
        for global in [
            "In all projects, never force-push",
            "Never use tabs in all my repos.",
            "Don't commit secrets in any project",
            "Do not use npm, in all projects",
            "所有项目都不要用 npm",
        ] {
            assert!(is_for_all_projects(global, global), "{global}");
        }
        for local in [
            "Never force-push",
            "Use pnpm here, not in all projects",
            "Don't apply this to all projects",
            "Should we use pnpm in all projects?",
            "Don't install packages globally",
            "不是所有项目都要用 pnpm",
            "所有项目都要用 pnpm 吗",
            "不要用全局变量",
            "所有项目并非都要用 tabs",
            "所有项目都用 pnpm 是不对的，只在这里用",
            "Use pnpm here. In all projects? No.",
            "Use pnpm in every workspace of this monorepo",
            "这个仓库里的所有项目都用 pnpm",
        ] {
            assert!(!is_for_all_projects(local, local), "{local}");
        }
        assert!(!is_for_all_projects("all projects use pnpm", "Not all projects use pnpm"));
        assert!(!is_for_all_projects("use pnpm", "In all projects use pnpm"));
    }

    #[test]
    fn a_standing_demand_is_told_from_a_task() {
        for demand in [
            "From now on never force-push, ok?",
            "Fix it. Always run clippy first",
            "以后都用中文回答",
            "Do not touch the vendor folder",
            "不要用 npm",
        ] {
            assert!(states_demand(demand), "{demand}");
        }
        for other in [
            "go on",
            "Don't worry, go on",
            "Never mind, fix the parser",
            "The build always fails",
            "Why must we do that?",
            "必须这样吗",
        ] {
            assert!(!states_demand(other), "{other}");
        }
    }
}
