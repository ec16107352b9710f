//! Tells a stable fact from what will be untrue next week.

use super::pattern;

/// Returns why `body` is not a stable fact, and what to write instead. The patterns are narrow,
/// because refusing a good fact does more harm than keeping one that goes out of date.
pub fn objection(body: &str) -> Option<&'static str> {
    let line_number = pattern!(
        r"\b(at|on|in|from|see|around|near) lines? \d+|\.\w+,? line \d+|^line \d+|第\s*\d+\s*行|",
        r"\w\.(rs|py|js|mjs|jsx|ts|tsx|go|java|kt|c|h|cpp|hpp|cs|rb|php|swift|vue|toml|json|ya?ml|md):\d+",
    );
    let test_count = pattern!(
        r"\b\d+ (unit |integration |e2e )?(tests?|specs|test cases) (now |still |all |are )?(pass|fail|green|red)|",
        r"\b(has|have|are|all|now|with) \d+ (unit |integration |e2e )?(tests|test cases)\b|",
        r"\b\d+ (passed|passing|failed|failing)($|[,.;)]| tests| and)|\b\d+/\d+ (tests|pass|green)|",
        r"\d+\s*(个|条|项)\s*(单元|集成)?(测试|用例|单测)|(测试|用例|单测)\s*\d+\s*(/\s*\d+|个|条|项)",
    );
    let narration = pattern!(
        r"^((today|yesterday),? )?((i|we)( have|'ve)? |just )(just )?(fixed|added|changed|removed|renamed|refactored|updated|implemented|replaced)\b|",
        r"^(fixed|added|changed|removed|renamed|refactored|updated|implemented|replaced|bumped|reverted) (the|a|an|all|this|some|\S+ (to|from|in|with|for))\b|",
        r"^(我们?|今天|本次|这次)?(已经?|刚才?|刚刚)(把|将|修|改|添加|新增|删|重构|实现)|",
        r"^(我们?|今天|本次|这次)?(修复|修改|添加|新增|删除|重构|实现|更新)了|^(我们?|今天|本次|这次)?(把|将).+改[成为]了",
    );

    if line_number.is_match(body) {
        Some(
            "A line number soon moves. Name the function and give a file anchor, or write a conclusion.",
        )
    } else if test_count.is_match(body) {
        Some(
            "A count of tests soon changes. Write it as a state, or as a conclusion with strength measured.",
        )
    } else if narration.is_match(body) {
        Some("That tells of a change. Write it as a state, or say what holds now.")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_perishable_or_narrated_is_refused() {
        for perishable in [
            "The bug is at line 42 of the parser",
            "The retry loop is in src/net.rs:118",
            "All 57 tests pass",
            "cargo test: 12 passed, 0 failed",
            "Fixed the race in the store",
            "I just renamed Frame to Packet",
            "Changed timeout from 5s to 10s",
            "问题在第 42 行",
            "128 个测试全部通过",
            "修复了登录的问题",
            "已把超时改成 10 秒",
        ] {
            assert!(objection(perishable).is_some(), "{perishable}");
        }
        for stable in [
            "Tests are run with cargo nextest",
            "The dev server listens on localhost:8080, and staging on api.example.com:8443",
            "Fixed seeds make the simulator repeatable",
            "An account is locked after 5 failed logins",
            "Lines are at most 100 characters",
            "数据库迁移必须先停服务再执行",
            "修改配置后要重启服务",
        ] {
            assert_eq!(objection(stable), None, "{stable}");
        }
    }
}
