//! A group's branch, and what its tasks' checks have said.

use std::time::Duration;

use maud::{Markup, html};
use waystation_protocol::{
    landing::{FilePath, Rejection},
    task_view::CheckView,
};
use waystation_rules::view::PlanView;

use super::bits::{Tone, tag};
use crate::{describe, viewer::visit::Visit};

/// Empty for a group with no branch and no cost.
pub fn plan(v: &Visit, plan: &PlanView) -> Markup {
    let has_cost = !plan.cost_usd.is_zero() || plan.budget_usd.is_some();
    html! { @if plan.branch.is_some() || has_cost { div.card #plan { dl {
        @if let Some(branch) = &plan.branch { dt { (v.t("Branch", "分支")) } dd { code { (branch) } } }
        @if let Some(check) = &plan.check { dt { (v.t("Check", "检查")) } dd { code { (check.as_str()) } } }
        @if let Some(landed) = plan.landed {
            dt { (v.t("Tasks landed", "已合入任务")) }
            dd { (landed) @if let Some(diffstat) = &plan.diffstat { pre { (diffstat.as_str()) } } }
        }
        @if has_cost {
            dt { (v.t("Cost", "花费")) }
            dd { (plan.cost_usd) @if let Some(budget) = plan.budget_usd { " / " (budget) } }
        }
    } } } }
}

/// The rows of a checked task, within a `dl`.
pub fn rows(v: &Visit, it: &CheckView) -> Markup {
    html! {
        dt { (v.t("Check", "检查")) } dd { code { (it.check.as_str()) } }
        @if let Some(verified) = &it.verified {
            dt { (v.t("Landed", "已合入")) }
            dd {
                (tag(Tone::Good, v.t("passed", "通过"))) " " code { (format!("{:.12}", verified.commit)) }
                " " (v.ui_language.duration(Duration::from_millis(verified.ms)))
                @if let Some(text) = &verified.output { (output(v, text.as_str())) }
            }
            dt { (v.t("Changes", "改动")) }
            dd { (files(&verified.changed.files)) @if verified.changed.more_files > 0 { "+" (verified.changed.more_files) } }
        }
        @if !it.outside_paths.is_empty() { dt { (v.t("Outside its paths", "超出路径")) } dd { (files(&it.outside_paths)) } }
        @if let Some(rejection) = &it.rejection {
            dt { (v.t("Returned", "已退回")) " ×" (it.returns) }
            dd {
                (describe::tasks::rejection(v.ui_language, rejection))
                @if let Rejection::Failed { output: Some(text), .. } = rejection { (output(v, text.as_str())) }
            }
        }
    }
}

fn files(paths: &[FilePath]) -> Markup {
    html! { @for path in paths { code { bdi { (path) } } " " } }
}

fn output(v: &Visit, text: &str) -> Markup {
    html! { details { summary { (v.t("Output", "输出")) } pre { (text) } } }
}
