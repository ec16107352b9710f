//! The pages. maud escapes whatever is placed in them. A part that comes and goes has an id, so that a
//! live update leaves its neighbours alone.

mod bits;
mod checks;
pub mod collab;
pub mod diagnostics;
pub mod memory;
mod messages;
mod needs;
pub mod overview;
mod records;
pub mod search;
mod tasks;

use axum::response::Response;
use maud::{DOCTYPE, Markup, html};
use waystation_protocol::text::is_control;

use super::visit::Visit;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Section {
    #[default]
    Team,
    Memory,
    Other,
}

#[derive(Default)]
pub struct Page {
    title: String,
    section: Section,
    body: Markup,
    /// The page is not updated live, because it is too costly or must not change under its reader.
    is_still: bool,
    /// The text in the search box.
    query: String,
}

#[derive(Debug, thiserror::Error)]
#[error("there is no such page")]
pub struct Missing;

pub async fn not_found(visit: Visit) -> Response {
    visit.render(|_| Err(Missing.into())).await
}

fn notice(title: &str, text: &str) -> Page {
    let body = html! { h1 { (title) } p.empty { (text) } };
    Page { title: title.into(), section: Section::Other, body, is_still: true, ..Page::default() }
}

pub fn missing(v: &Visit) -> Page {
    notice(
        v.t("Not found", "找不到"),
        v.t(
            "This station has nothing at this address. It may have been purged.",
            "本驿站没有这个地址对应的内容，可能已被清除。",
        ),
    )
}

pub fn failed(v: &Visit, error: &anyhow::Error) -> Page {
    notice(v.t("This cannot be shown", "无法显示"), &format!("{error:#}"))
}

pub fn frame(v: &Visit, page: Page) -> String {
    let tab = |section, path, name| html! { a href=(v.link(path)) aria-current=[bits::aria_current(page.section == section)] { (name) } };
    let document = html! {
        (DOCTYPE)
        html lang=(v.t("en", "zh-CN")) data-theme=[v.theme] {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (page.title) " · " (v.config.identity_name) }
                link rel="icon" href=(v.link("/icon.svg"));
                link rel="stylesheet" href=(v.link("/viewer.css"));
                script type="module" src=(v.link("/viewer.js")) {}
            }
            body {
                a.skip href="#main" { (v.t("Skip to the content", "跳到正文")) }
                header {
                    a.brand href=(v.link("/")) { img src=(v.link("/icon.svg")) alt="" width="22" height="22"; bdi { (v.config.identity_name) } }
                    nav { (tab(Section::Team, "/", v.t("Team", "团队"))) (tab(Section::Memory, "/memory", v.t("Memory", "记忆"))) }
                    form role="search" action=(v.link("/search")) {
                        input #query type="search" name="q" value=(page.query) maxlength="200" aria-label=(v.t("Search", "搜索"))
                            placeholder=(v.t("Search messages and memory", "搜索消息和记忆"));
                    }
                    button #language type="button" value=(v.t("zh", "en")) lang=(v.t("zh-CN", "en")) { (v.t("中文", "English")) }
                    button #theme type="button" aria-label=(v.t("Light or dark", "浅色或深色")) title=(v.t("Light or dark", "浅色或深色")) { "◐" }
                }
                p #lost .banner.bad role="status" hidden {
                    (v.t("This page is no longer live. Run waystation view to start the viewer again.", "页面已停止更新。运行 waystation view 可以重新启动观察窗。"))
                }
                main #main tabindex="-1" data-still[page.is_still] {
                    @if let Some(problem) = &v.config_problem { p #no-config .banner.bad { (problem) } }
                    @else if v.live_sessions.is_none() && page.section == Section::Team {
                        p #no-core .banner { (v.t("No core is running, so this is what was last stored. Opening a session starts one.", "核心没有运行，这里是最后保存的内容。打开一个会话即可启动。")) }
                    }
                    (page.body)
                }
                button #arrived .action type="button" hidden { (v.t("Show the new message", "查看新消息")) }
            }
        }
    };
    // Control characters are replaced, so that no text reorders what is around it or hides part of itself.
    document.0.replace(|c| is_control(c) && !matches!(c, '\n' | '\t' | '\r'), "\u{fffd}")
}
