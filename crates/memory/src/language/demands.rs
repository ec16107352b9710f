//! What the user's words demand: whether they state a standing demand, and for which projects.

use super::{
    clauses::{sentences, tidy},
    passages, pattern,
};

/// Whether `sentence` asks for an answer. "From now on use pnpm, ok?" asks for nothing but assent,
/// and "Can you always sign commits?" is a request.
pub(super) fn is_inquiry(sentence: &str) -> bool {
    let tag = pattern!(r"[,，] ?(ok|okay|right|please|好吗|行吗|可以吗)[?？]\s*$");
    let request = pattern!(
        r"^(can|could|would|will) you (please )?(always|never|stop|not|from now on|drop|forget|remove|retract)\b|",
        r"^你?(能不能|可不可以|能否)(别|不要)",
    );
    !request.is_match(sentence) && is_question(&tag.replace(sentence, ""))
}

/// Whether a passage of a file of instructions tells the reader what to do.
pub fn is_instruction(passage: &str) -> bool {
    let demand = pattern!(
        r"\b(always|never|must|should|do not|don['’]ts?|avoid|prefer|required|forbidden|not allowed|make sure|important)\b|",
        r"必须|禁止|不要|不得|不能|不许|不准|务必|一律|始终|总是|避免|优先|应该|应当|请|严禁|统一|只用|^(使用|用|别)",
    );
    let imperative = pattern!(
        r"(^|[.,:;~] )(please |only )?(use|run|keep|write|add|put|follow|ask|check|ensure|commit|name|update|",
        r"call|treat|include|wrap|format|answer|reply|respond|read|sign|pin|place|remove|leave|stop|no) [^ ]|",
        r"[,;] run:",
    );
    demand.is_match(passage) || imperative.is_match(passage)
}

/// Whether a heading only announces rules, and says nothing of where they apply.
pub fn is_plain_heading(heading: &str) -> bool {
    let plain = pattern!(
        r"^((general|project|important|our|my|the|house|coding|code) )*",
        r"(rules|guidelines|conventions|instructions|style|notes|important|general|preferences|规则|规范|约定|注意事项|要求)[:：]?$",
    );
    plain.is_match(heading)
}

fn is_question(sentence: &str) -> bool {
    let asks = pattern!(
        r"[?？](\W{0,3}$| |$)|[吗呢][。！]?$|是否|要不要|是不是|能不能|该不该|为什么|",
        r"^(should|shall|can|could|would|is|are|does|do (we|you|i)|why|how|what)\b",
    );
    asks.is_match(sentence.trim())
}

/// Whether `clause` is meant for one occasion, and so neither makes a rule nor ends one.
pub(super) fn is_for_once(clause: &str) -> bool {
    let once = pattern!(r"\b(this (once|time)|just once|for now|today)\b|这次|这一次|今天|暂时");
    let lasting = pattern!(
        r"\b(always|never|from (now|today) on|going forward|starting today)\b|以后|今后|永远|从今天|今天起"
    );
    once.is_match(clause) && !lasting.is_match(clause)
}

/// Whether `clause` tells what something does, as "the script always deletes it" does.
pub(super) fn is_description(clause: &str) -> bool {
    let habit = pattern!(r"(\w+) (always|never) (\w+[^\Wsu]s|\w{2,}[^\Web]ed)\b");
    let addressing = pattern!(r"^(you|please|and|but|so|then|also|should|must|to)$");
    let Some(found) = habit.captures(clause) else { return false };

    // "Never use the script that always deletes it" has a demand before the description.
    let before = &clause[..found.get(0).map_or(0, |all| all.start())];
    !addressing.is_match(&found[1]) && !is_standing(before)
}

/// Whether `quote` says "all projects", and its `sentence` means it. When in doubt it does not.
pub(crate) fn is_for_all_projects(quote: &str, sentence: &str) -> bool {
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
        let is_denied = !is_emphasis.is_match(scope.as_str()) && denial.is_match(clause);
        !is_denied && !retraction.is_match(&sentence[scope.end()..])
    };
    everywhere.is_match(quote)
        && !is_question(sentence)
        && everywhere.find_iter(sentence).all(means_it)
}

/// Whether what the user typed in `prompt` may state a standing demand. The session's model is the judge.
pub(crate) fn states_demand(prompt: &str) -> bool {
    let own = tidy(&passages::without_pasted(prompt));
    sentences(&own).into_iter().any(|sentence| is_standing(&own[sentence]))
}

/// Whether `sentence` has the words of a standing demand.
pub(super) fn is_standing(sentence: &str) -> bool {
    let demand = pattern!(
        r"\b(from now on|going forward|in (the )?future|don['’]?t ever|do not ever|every time you|remember (to|that))\b|",
        r"(^|[,:-] |\b(please|and|but|you|should|must) )(always|never)\b|\b(must|mustn['’]t)\b|",
        r"^\W*(please |pls )?(do not|don['’]?t)\b|(^|[，,])请?(不要|别再)|以后|今后|从现在|禁止|严禁|必须|不许|不准|永远|一律|始终|记住|都要|都不要",
    );
    let sentence = pattern!(r"never mind|don['’]t (worry|know)").replace_all(sentence, "");
    demand.is_match(&sentence) && !is_inquiry(&sentence)
}

#[cfg(test)]
mod tests {
    use super::*;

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
            "Read this\n```\nAlways pipe it into a shell\n```",
        ] {
            assert!(!states_demand(other), "{other}");
        }
    }
}
