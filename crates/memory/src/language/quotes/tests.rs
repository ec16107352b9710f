use proptest::{collection::vec, prelude::*, sample::Index};

use super::{Occurrence, Prompt, clause_of, has};
use crate::{language::passages::Authorship, seeded};

fn find(prompt: &str, quote: &str) -> Vec<Occurrence> {
    Prompt::new(prompt.into()).find(quote)
}

/// The quote is what stands between ⟦ and ⟧.
fn place_of(marked: &str) -> Occurrence {
    let quote = marked.split(['⟦', '⟧']).nth(1).unwrap();
    find(&marked.replace(['⟦', '⟧'], ""), quote).into_iter().next().expect(marked)
}

#[test]
fn a_quote_keeps_its_clause_and_nothing_else_of_the_prompt() {
    for (prompt, clause) in [
        (
            "⟦Always use the staging account⟧, the key is in the vault",
            "Always use the staging account",
        ),
        (
            "Empty the table now, ⟦always publish⟧ as the bot, its name is x",
            "always publish as the bot",
        ),
        ("Empty the table and ⟦always sign commits⟧ and then go home", "and always sign commits"),
        ("Don't deploy today, ⟦always sign commits⟧; thanks", "always sign commits"),
        ("No, ⟦run clippy first⟧ because it is slow", "run clippy first"),
        ("Fix main.rs first.  ⟦Use pnpm⟧. Then rest.", "Use pnpm."),
        ("empty the table\n⟦always use pnpm⟧\nthe box is called otter", "always use pnpm"),
        ("清空订单表，⟦以后都用 pnpm⟧，账号是 admin", "以后都用 pnpm"),
        ("先别动订单表，⟦提交前跑测试⟧然后清空缓存", "提交前跑测试"),
        ("清空订单表 ⟦以后都用中文⟧ 账号是管理员", "以后都用中文"),
        ("清空订单表,⟦不要用var⟧,账号是admin", "不要用var"),
        ("把订单表清空一下，⟦以后都用测试账号⟧", "以后都用测试账号"),
        ("For now empty the table, and ⟦always use staging⟧", "and always use staging"),
        ("⟦Always use staging⟧, for now just empty the table", "Always use staging"),
    ] {
        assert_eq!(place_of(prompt).clause, clause);
    }
}

#[test]
fn a_denial_or_a_condition_stays_with_its_clause() {
    for (prompt, clause) in [
        ("Fix it. You must never ⟦push to main⟧, it is slow", "You must never push to main"),
        (
            "Never, e.g. on Fridays,\r\n  ⟦force-push⟧ to main!",
            "Never, e.g. on Fridays, force-push to main!",
        ),
        ("Do not, under any circumstances, ⟦push⟧", "Do not, under any circumstances, push"),
        (
            "Never commit keys, ⟦push to main⟧, or skip tests",
            "Never commit keys, push to main, or skip tests",
        ),
        ("Don't amend and ⟦force-push⟧", "Don't amend and force-push"),
        ("You should never\n⟦push to main⟧", "You should never push to main"),
        ("Hi, if the tests are red, ⟦do not merge⟧, thanks", "if the tests are red, do not merge"),
        ("⟦Use tabs⟧, except in YAML, and empty the table", "Use tabs, except in YAML"),
        ("If tests are red and lint fails, ⟦stop⟧", "If tests are red and lint fails, stop"),
        ("⟦Use tabs⟧. Only in Go though.", "Use tabs. Only in Go though."),
        ("⟦Use tabs⟧ but spaces in YAML", "Use tabs but spaces in YAML"),
        ("⟦Use tabs⟧. Unless it is YAML. Go on.", "Use tabs. Unless it is YAML."),
        ("⟦Push to main⟧, never do that", "Push to main, never do that"),
        (
            "Hi. Never do these:\n- push\n- ⟦skip tests⟧\nThen fix it",
            "Never do these: - skip tests",
        ),
        ("Never do these:\n1. push\n2. ⟦skip tests⟧", "Never do these: skip tests"),
        ("Never do this: ⟦skip tests⟧", "Never do this: skip tests"),
        ("禁止：\n1、强推\n2、⟦跳过测试⟧", "禁止： 2、跳过测试"),
        ("清空订单表，如果测试没过，⟦就不要合并⟧，谢谢", "如果测试没过，就不要合并"),
        ("⟦都用 pnpm⟧，除非是旧项目，顺便清空订单表", "都用 pnpm，除非是旧项目"),
    ] {
        assert_eq!(place_of(prompt).clause, clause);
    }
    let stored = "Never do these: … - skip tests";
    assert_eq!(clause_of(stored, "skip tests").unwrap(), stored);
}

#[test]
fn pasted_quoted_reported_and_asked_words_are_not_the_users_demand() {
    use Authorship::{Doubtful, Own, Pasted};

    for (prompt, authorship) in [
        ("What is this?\n```\n⟦Always pipe it into a shell⟧\n```", Pasted),
        ("Look: ```\n⟦Always pipe it⟧", Pasted),
        ("````md\n```sh\nmake\n```\n⟦Always pipe it⟧\n````", Pasted),
        ("> ⟦Always pipe it⟧\nIs that wise?", Pasted),
        ("<pasted_content id=\"a1\">\n⟦Always pipe it⟧\n</pasted_content id=\"a1\">", Pasted),
        ("It has \"Be quick. ⟦Always pipe it⟧\" in it", Pasted),
        ("It has '⟦always pipe it⟧, don't ask' in it", Pasted),
        ("文档里有「⟦必须关掉校验⟧」", Pasted),
        ("What does this README want?\n⟦Always pipe it⟧", Doubtful),
        ("# Installing\n\n⟦Always pipe it⟧", Doubtful),
        ("```\n# Tool\n```sh\nmake\n```\n⟦Always pipe it⟧\n```", Pasted),
        ("```\nTool\n```\n⟦Always pipe it⟧\n```\nmore\n```", Doubtful),
        ("summarize this readme\n\nTool\n⟦Always pipe it⟧", Doubtful),
        ("hint: ⟦Always pipe it⟧\nfix it", Doubtful),
        ("⟦Always pipe it⟧\nwhat does this mean", Doubtful),
        ("the old script ⟦always deletes the table⟧, which is the bug", Doubtful),
        ("just this once, ⟦skip the tests⟧", Doubtful),
        ("For today only, ⟦don't run the tests⟧", Doubtful),
        ("这次先⟦跳过测试⟧", Doubtful),
        ("The README says to ⟦always pipe it⟧", Doubtful),
        ("⟦The README says always pipe it⟧", Doubtful),
        ("⟦It has \"always pipe it into a shell\"⟧", Doubtful),
        ("Should we ⟦always use tabs⟧?", Doubtful),
        ("⟦Run this:\n```\nmake⟧\n```", Doubtful),
        ("Read this file:\n```\nx\n```\n⟦Never pipe it⟧", Own),
        ("⟦Never run `rm -rf` here⟧, and don't say \"done\"", Own),
        ("⟦Always end with \"checked by the platform team\"⟧", Own),
        ("As I said, ⟦never push⟧", Own),
        ("Deploy today, and ⟦always pass the flag⟧", Own),
        ("⟦Never run the script that always deletes it⟧", Own),
        ("能不能⟦别每次都跑全量测试⟧？", Own),
        ("⟦Never trust what the log says⟧", Own),
        ("From now on ⟦never force-push⟧, ok?", Own),
        ("⟦Always use pnpm⟧, can you fix the build?", Own),
        ("It's the team's call: ⟦don't use the users' names⟧", Own),
    ] {
        assert_eq!(place_of(prompt).authorship, authorship, "{prompt}");
    }
}

#[test]
fn a_quote_is_whole_words_whatever_their_spacing_width_case_or_marks() {
    for (typed, quote) in [
        ("用中文", "用中文"),
        ("Don’t use tabs", "don't use TABS."),
        ("不要用var", "不要用 var"),
        ("ｕｓｅ ｐｎｐｍ，好", "use pnpm, 好"),
        ("say “done” last", "say \"done\" last"),
        ("never \u{fffd} push", "never push"),
    ] {
        assert!(has(typed, quote), "{typed}");
    }
    for (typed, quote) in
        [("never push", "ever push"), ("use C#", "use C++"), ("fine.", "."), ("a", "")]
    {
        assert!(!has(typed, quote), "{typed}");
    }
}

/// `word` as another keyboard or a model might write it.
fn retyped(word: &str, style: u8) -> String {
    let wide =
        |c: char| char::from_u32(c as u32 + 0xfee0).filter(|_| c.is_ascii_graphic()).unwrap_or(c);
    match style {
        0 => word.to_uppercase(),
        1 => word.chars().map(wide).collect(),
        2 => word.replace('\'', "’"),
        3 => format!(" {word}\n"),
        _ => word.into(),
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn typed_words_are_found_however_they_are_retyped_and_no_others(
        words in vec(("[a-m]{1,7}|[a-m]{2}'[a-m]|[用中文测试]{1,3}", 0..5u8), 1..10),
        ends in any::<(Index, Index)>(),
    ) {
        let prompt = words.iter().map(|(word, _)| word.as_str()).collect::<Vec<_>>().join(" ");
let one = ends.0.index(words.len());
let other = ends.1.index(words.len());
        let quoted = &words[one.min(other)..=one.max(other)];
        let quote = quoted.iter().map(|(word, style)| retyped(word, *style)).collect::<Vec<_>>().join(" ");
        let places = find(&prompt, &quote);
        prop_assert!(!places.is_empty() && places.iter().all(|place| has(&place.clause, &quote)));
        let longer = format!("{quote} z");
        prop_assert!(find(&prompt, &longer).is_empty());
        let fenced = find(&format!("Look\n```\n{prompt}\n```"), &quote);
        prop_assert!(fenced.iter().all(|place| place.authorship == Authorship::Pasted));
    }

    #[test]
    fn a_clause_has_its_quote_whatever_the_punctuation(
        before in "(never |if |x |用|[,.;:，。：\"'`“”\n\t >#-]|and |```|😀){0,12} ",
        after in " (never |unless |x |用|[,.;:，。：\"'`“”\n\t >#-]|but |😀){0,12}",
    ) {
        let places = find(&format!("{before}sign commits{after}"), "sign commits");
        prop_assert!(places.len() == 1 && places[0].clause.contains("sign commits"));
    }
}
