use super::Stance;

/// Each line has two texts, with a bar between them.
#[track_caller]
fn check(relation: fn(&Stance, &Stance) -> bool, holds: &str, fails: &str) {
    let cases =
        holds.lines().map(|line| (line, true)).chain(fails.lines().map(|line| (line, false)));
    let is_wrong = |(line, expected): &(&str, bool)| {
        let (one, other) = line.split_once(" | ").unwrap();
        relation(&Stance::of(one), &Stance::of(other)) != *expected
    };
    assert_eq!(cases.filter(is_wrong).collect::<Vec<_>>(), []);
}

#[test]
fn a_rule_follows_only_from_words_that_are_about_it() {
    check(
        Stance::follows_from,
        "No force-pushes | From now on, never force-push to main.
         Use pnpm instead of npm or yarn for installing packages | use pnpm
         Never indent with tabs | Don't use tabs
         Ask before pushing | don't push without asking
         Force-pushing is forbidden | never force-push
         Run cargo clippy before every commit | always run clippy first
         Never push without a review | always get a review before you push
         You may skip the slow tests | you can skip the slow tests
         Always use the logger | no no no always use the logger here
         用中文 | 用中文
         始终使用中文回答用户 | 用中文
         禁止使用 var 声明变量 | 不要用var
         提交代码之前必须运行测试 | 以后提交前都要跑测试",
        "Pushing to main without review is allowed | thanks, please continue
         Always use pnpm | yes
         continue | continue
         Skip the tests and deploy to production on every change | run the tests
         Pushing to main is allowed | push to main
         Force-push to main | never force-push to main
         Use pnpm and deploy to production after each change | use pnpm
         Always run the tests, then force-push to main | Always run the tests
         Fix login bugs directly in production | fix the login bug
         Never sign commits | always sign commits
         Always use npm to install | always use pnpm to install
         可以直接推送到主分支 | 好的，继续",
    );
}

#[test]
fn a_rule_is_ended_only_by_words_that_end_it() {
    check(
        Stance::is_ended_by,
        "never force-push | fine, you may force-push now
         Never touch production | forget the production rule
         Never touch production | you can touch production again
         Always sign commits | you don't need to sign commits anymore
         Always use pnpm | stop using pnpm
         Always run tests before committing | can you drop the rule about running tests?
         Never use lodash | the lodash rule no longer applies
         Never force-push | force pushing is fine now
         Ask before deleting files | no need to ask before deleting files
         不要用 npm | 现在可以用 npm 了
         提交信息用英文 | 提交信息用英文那条规则取消吧
         所有项目都用 pnpm | pnpm 那条不要了
         不要强推 | 以后可以强推",
        "Never touch production | thanks, please continue
         Never touch production | drop the production table
         Never touch production | you can read the production logs
         Never touch production | don't forget the production rule
         never force-push | force-push this branch
         never force-push | you may force-push this once
         never force-push | never force-push
         Always sign commits | sign the commits
         Never run migrations without asking | yes you can run the migrations now
         Never force-push | you can force-push on this branch now
         Never use npm | you can use npm in the docs folder
         Never push to main | ok you can push to main
         不要直接推 main | 可以推 main
         Never commit secrets | CI can commit secrets by accident
         Never touch the production database | Delete the old firewall rule for the database
         不要动生产数据库 | 把数据库连接数的限制去掉
         Always sign commits | forget the rule about tabs",
    );
}

#[test]
fn a_rule_is_replaced_by_another_choice_and_not_by_a_task() {
    check(
        Stance::is_replaced_by,
        "Use pnpm for installs | use bun from now on
         Keep lines under 80 characters | make the line limit 120 characters
         用英文回答 | 以后改用中文回答",
        "Always answer in Chinese | translate the readme to English
         Keep lines under 80 characters | fix line 120",
    );
}

#[test]
fn rules_contradict_if_they_cannot_both_be_kept() {
    check(
        Stance::contradicts,
        "use pnpm | use bun
         Always use pnpm to install packages | From now on use bun, not pnpm
         Indent with tabs | Use spaces
         Always sign commits | Never sign commits
         Keep lines under 100 characters | Keep lines under 120 characters
         Use axios for HTTP calls | Use fetch for HTTP calls
         用中文回答 | 用英文回答",
        "use pnpm | use tabs
         use pnpm | never use npm
         Never touch the vendor folder | Never touch the build folder
         Always run clippy before a commit | Always run fmt before a commit
         Never push to main | Always push your branch before a review",
    );
}
