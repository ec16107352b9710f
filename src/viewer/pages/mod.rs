//! The pages. maud escapes whatever is placed in them. A part that comes and goes has an id, so that a
//! live update leaves its neighbours alone.

mod asks;
mod bits;
mod checks;
pub mod collab;
pub mod diagnostics;
mod forms;
pub mod history;
pub mod memory;
mod messages;
mod needs;
pub mod overview;
pub mod past;
mod records;
pub mod search;
pub mod steering;
mod tasks;

use axum::{
    extract::{FromRequestParts, Request, State},
    http::{StatusCode, header::CONTENT_TYPE},
    middleware::Next,
    response::{IntoResponse, Response},
};
use forms::Form;
use maud::{DOCTYPE, Markup, html};
use waystation_protocol::{error::Failure, text::is_control};

use super::{
    Rights, Shared,
    control::Control,
    guard::header,
    visit::{CoreState, Visit},
};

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

/// An empty page. A page that is not updated live takes the count and the core's state from it.
pub async fn state(visit: Visit) -> Response {
    visit.render(|_| Ok(Page::default())).await
}

/// Answers with one of our pages where a bad address or form would get a parser's bare message.
pub async fn frame_rejections(
    State(viewer): State<Shared>,
    request: Request,
    next: Next,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let response = next.run(Request::from_parts(parts.clone(), body)).await;
    let status = response.status();
    let is_page =
        header(response.headers(), CONTENT_TYPE).is_some_and(|kind| kind.starts_with("text/html"));
    if !status.is_client_error() || status == StatusCode::CONFLICT || is_page {
        return response;
    }

    let Ok(visit) = Visit::from_request_parts(&mut parts, &viewer).await;
    let page = move |v: &Visit| {
        let text = match status {
            StatusCode::PAYLOAD_TOO_LARGE => v.t("What was sent is too long.", "提交的内容太长。"),
            _ => v.t(
                "A part of the address is missing or mistyped.",
                "地址缺少了一部分，或者写错了。",
            ),
        };
        Ok(notice(v.t("This cannot be shown", "无法显示"), text))
    };
    (status, visit.unversioned().render(page).await).into_response()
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

pub fn cause(error: &anyhow::Error) -> String {
    match error.downcast_ref::<Failure>() {
        Some(Failure { message, hint, .. }) => format!("{message} {hint}"),
        None => format!("{error:#}"),
    }
}

pub fn failed(v: &Visit, error: &anyhow::Error) -> Page {
    notice(v.t("This cannot be shown", "无法显示"), &cause(error))
}

/// An action has failed. What was typed is shown, so that it is not lost.
pub fn refused(v: &Visit, cause: &str, typed: &str) -> Page {
    let page = notice(v.t("That was not done", "操作没有完成"), cause);
    Page { body: html! { (page.body) @if !typed.is_empty() { pre.card.raw { (typed) } } }, ..page }
}

/// These stay in view on every page, however far it is scrolled.
fn banners(v: &Visit) -> Markup {
    html! {
        div #banners {
            p #lost .banner.bad role="status" hidden {
                (v.t("The viewer does not answer, so this page is not live. It goes on once waystation view runs again.", "观察窗没有响应，页面已停止更新。重新运行 waystation view 后会自动恢复。"))
            }
            div #core role="status" { @match v.core {
                CoreState::Answering => {}
                CoreState::Hung => p #hung-core .banner.bad { (v.t("The core does not answer, so this is what was last stored.", "核心没有响应，这里是最后保存的内容。")) },
                CoreState::Stopped => div #no-core .banner.small {
                    (v.t("No core is running, so this is what was last stored.", "核心没有运行，这里是最后保存的内容。"))
                    (Form::new(Control::StartCore, v.t("Start it", "启动")).render(v))
                },
            } }
        }
    }
}

pub fn frame(v: &Visit, page: Page) -> String {
    let tab = |section, path, name| html! { a href=(v.link(path)) aria-current=[bits::aria_current(page.section == section)] { (name) } };
    let count = v.console.asks.len();
    let team = html! { (v.t("Team", "团队")) span #count { @if count > 0 { (count) } } };
    let document = html! {
        (DOCTYPE)
        html lang=(v.t("en", "zh-CN")) data-theme=[v.theme] data-base=(v.viewer.access.base) data-mark=(v.viewer.access.page_mark()) data-secret=(v.viewer.access.page_secret(v.rights)) {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { @if count > 0 { "(" (count) ") " } (page.title) " · " (v.config.identity_name) }
                link rel="icon" href=(v.link("/icon.svg"));
                link rel="stylesheet" href=(v.link("/viewer.css"));
                script type="module" src=(v.link("/viewer.js")) {}
            }
            body {
                a.skip href="#main" { (v.t("Skip to the content", "跳到正文")) }
                header {
                    a.brand href=(v.link("/")) { img src=(v.link("/icon.svg")) alt="" width="22" height="22"; bdi { (v.config.identity_name) } }
                    nav { (tab(Section::Team, "/", team)) (tab(Section::Memory, "/memory", html! { (v.t("Memory", "记忆")) })) }
                    form role="search" action=(v.link("/search")) {
                        input #query type="search" name="q" value=(page.query) maxlength="200" aria-label=(v.t("Search", "搜索"))
                            placeholder=(v.t("Search tasks, mail, memory", "搜索任务、消息和记忆"));
                    }
                    button #language type="button" value=(v.t("zh", "en")) lang=(v.t("zh-CN", "en")) { (v.t("中文", "English")) }
                    button #theme type="button" aria-label=(v.t("Light or dark", "浅色或深色")) title=(v.t("Light or dark", "浅色或深色")) { "◐" }
                }
                (banners(v))
                main #main tabindex="-1" data-still[page.is_still] {
                    @if let Some(problem) = &v.config_problem { p #no-config .banner.bad { (problem) } }
                    @if v.rights == Rights::Read {
                        p #only-shows .banner.plain { (v.t("This address was printed in a session, so it only shows. To act, run waystation view in your own terminal.", "这个地址是在会话里打印的，所以只能查看。要操作，请在你自己的终端里运行 waystation view。")) }
                    }
                    (page.body)
                }
                p #outcome role="status" data-unsure=(v.t("The viewer did not answer, so it may or may not be done.", "观察窗没有响应，不确定操作是否完成。"))
                    data-unsent=(v.t("This button does not send what you have typed. Press it again to go on without that.", "这个按钮不会发送你已输入的内容。再按一次则放弃该内容并继续。"))
                    data-gone=(v.t("The form that you were typing in has gone. You had typed:", "你正在填写的表单已消失。你输入的是：")) {}
                button #arrived .action type="button" hidden { (v.t("Show the new message", "查看新消息")) }
            }
        }
    };
    // Control characters are replaced, so that no text reorders what is around it or hides part of itself.
    document.0.replace(|c| is_control(c) && !matches!(c, '\n' | '\t' | '\r'), "\u{fffd}")
}
