//! What things are called for people, in English and in Chinese.

use std::time::Duration;

use waystation_protocol::{
    config::Language,
    delivery::{Stage, Why},
    dispatch::{Grant, Trust},
    ledger::{CollabState, LedgerChange, SeatState},
    mail::MessageType,
    memory::{Kind, Status, Strength},
    mode::ModeName,
    person::{Interface, Verb},
    session::{Presence, Role},
    spending::TroubleKind,
    task_status::TaskStatus,
    term::Via,
    time::spoken,
};

/// The language that text is shown in. Unlike the setting [`Language`], it is never `auto`.
#[derive(Clone, Copy, PartialEq, Hash)]
pub enum UiLanguage {
    English,
    Chinese,
}

impl UiLanguage {
    /// If the setting is `auto`, then `locale` decides. A locale looks like `zh-CN`.
    pub fn of(language: Language, locale: impl FnOnce() -> Option<String>) -> Self {
        let chosen = if language == Language::Auto {
            locale().and_then(|locale| locale.parse().ok())
        } else {
            Some(language)
        };
        if chosen == Some(Language::Chinese) { Self::Chinese } else { Self::English }
    }

    pub fn pick<T>(self, english: T, chinese: T) -> T {
        if self == Self::Chinese { chinese } else { english }
    }

    pub fn word(self, thing: impl Named) -> &'static str {
        let (english, chinese) = thing.names();
        self.pick(english, chinese)
    }

    /// Writes `count` with its noun. `english` must form its plural with an s, and `chinese`
    /// includes the measure word.
    pub fn counted(self, count: usize, english: &str, chinese: &str) -> String {
        let plural = if count == 1 { "" } else { "s" };
        self.pick(format!("{count} {english}{plural}"), format!("{count} {chinese}"))
    }

    /// `span` as people say it: whole seconds, or whole minutes from an hour on.
    pub fn duration(self, span: Duration) -> String {
        let seconds = span.as_secs();
        let chinese = match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
            (0, 0, seconds) => format!("{seconds} 秒"),
            (0, minutes, seconds) => format!("{minutes} 分 {seconds} 秒"),
            (hours, minutes, _) => format!("{hours} 小时 {minutes} 分"),
        };
        self.pick(spoken(span).to_string(), chinese)
    }
}

pub trait Named {
    /// The English name, and then the Chinese one.
    fn names(self) -> (&'static str, &'static str);
}

macro_rules! named {
    ($($kind:ident { $($variant:ident => $english:literal, $chinese:literal;)+ })+) => {$(
        impl Named for $kind {
            fn names(self) -> (&'static str, &'static str) {
                match self {
                    $(Self::$variant => ($english, $chinese),)+
                }
            }
        }
    )+};
}

named! {
    Role {
        Manager => "manager", "站长";
        Member => "member", "成员";
        Originator => "originator", "发起人";
        Master => "master", "调度长";
        Slave => "worker", "组员";
        Peer => "peer", "对话方";
    }
    ModeName {
        Managed => "managed", "协作";
        Forum => "forum", "讨论";
        Dispatch => "dispatch", "调度";
        Direct => "direct", "私信";
    }
    CollabState {
        Proposed => "awaiting members", "等待成员";
        Active => "active", "进行中";
        Frozen => "frozen", "已冻结";
        Completed => "ended", "已结束";
        Terminated => "terminated", "已终止";
    }
    SeatState {
        Joining => "joining", "加入中";
        Member => "seated", "在席";
        Left => "left", "已离开";
    }
    Presence {
        Idle => "idle", "空闲";
        Busy => "busy", "忙碌";
        Waiting => "waiting on its user", "等用户操作";
        Away => "away", "暂离";
        Dormant => "dormant", "休眠";
        Offline => "offline", "离线";
        Online => "online", "在线";
    }
    Trust {
        Stranger => "stranger", "陌生";
        Trusted => "trusted", "已信任";
        Blocked => "blocked", "已屏蔽";
    }
    Grant {
        Dispatch => "may claim sessions", "可认领会话";
        Spawn => "may start workers", "可启动 worker";
    }
    Stage {
        Stored => "waiting here", "在本机等待";
        AtStation => "at its station", "已到对方驿站";
        Unconfirmed => "unconfirmed", "未确认";
        Failed => "failed", "失败";
        Pushed => "delivered", "已送达";
        Seen => "seen", "已读";
        Acked => "acknowledged", "已回执";
    }
    Why {
        StationOffline => "its station is offline", "对方驿站离线";
        SeatAway => "the session is away", "会话暂离";
        InboxOnly => "until it reads its inbox", "等它查收件箱";
        Paced => "with the next push", "随下一次推送送达";
        Muted => "muted", "已静音";
        ReplyChainLimit => "too many replies in a row", "连续互答过多";
        InFlight => "on its way", "传送中";
        ManagerChanging => "the manager is changing", "正在更换站长";
        Transferring => "its files are on their way", "文件传送中";
        TaskNotYours => "the task is with another", "任务已归他人";
        FileQuota => "no room for its files", "文件超出配额";
        FilesLost => "its files did not arrive", "文件未送达";
        UpgradeNeeded => "one of the two stations must be upgraded", "其中一方驿站需要升级";
        SeatLeft => "it has left", "对方已离开";
        Expired => "expired", "已过期";
        CollabEnded => "the collab has ended", "协作已结束";
        Refused => "refused", "被拒收";
        Invited => "until it joins", "等它加入";
        NeverJoined => "it did not join", "对方未加入";
        AwaitsConsent => "until its user accepts the sender", "等对方用户接受发件方";
        Declined => "its user takes no such mail", "对方用户不接收";
        NotPaired => "the stations are not paired", "驿站未配对";
        InboxFull => "the inbox is full", "收件箱已满";
        Other => "another reason", "其他原因";
    }
    MessageType {
        Topic => "topic", "主题";
        Task => "task", "任务";
        Progress => "progress", "进度";
        Issue => "issue", "问题";
        Stop => "stop", "停止";
        Reply => "reply", "回复";
        Result => "result", "结果";
        Error => "error", "出错";
        Question => "question", "提问";
        Cancel => "cancel", "取消";
        Accept => "accept", "验收";
    }
    TaskStatus {
        Blocked => "waiting for others", "等待前置任务";
        Unassigned => "unassigned", "无人负责";
        Assigned => "assigned", "已派发";
        Active => "in progress", "进行中";
        Checking => "being checked", "检查中";
        Review => "in review", "待验收";
        Done => "done", "已完成";
        Failed => "failed", "失败";
        Cancelled => "cancelled", "已取消";
    }
    LedgerChange {
        Created => "created it", "创建";
        Joined => "joined", "加入";
        Left => "left", "离开";
        Removed => "was removed", "被移除";
        Lapsed => "lapsed", "因长期失联被移除";
        TopicChanged => "changed the topic", "更改了主题";
        ManagerChanged => "became the manager", "成为站长";
        Ended => "ended it", "结束了协作";
        Other => "changed something", "做了更改";
    }
    Via {
        Handover => "handed over", "受让";
        Auto => "inherited", "自动继任";
        Window => "claimed in the window", "窗口期内接管";
        Forced => "took over", "强制接管";
    }
    Kind {
        State => "state", "状态";
        Rule => "rule", "规则";
        Guide => "guide", "指引";
        Deadend => "dead end", "死路";
        Conclusion => "conclusion", "结论";
        Fact => "fact", "事实";
    }
    Status {
        Active => "active", "有效";
        Closed => "closed", "已收尾";
        Superseded => "superseded", "已被取代";
        Pending => "waits for confirmation", "待确认";
        Erased => "erased", "已抹除";
        Expired => "withdrawn", "已撤回";
    }
    Verb {
        Answered => "Answered", "已回答";
        Allowed => "Allowed", "已同意";
        Denied => "Declined", "已拒绝";
        Retried => "Sent again", "已重新派发";
        Cancelled => "Cancelled", "已取消";
        Accepted => "Accepted", "已接受";
        Released => "Released", "已释放";
        Wrote => "Wrote to", "已发消息给";
        Dismissed => "Dismissed", "已忽略";
        Recorded => "Recorded", "已记录";
        Retracted => "Retracted", "已撤回";
        Erased => "Erased", "已抹除";
        Imported => "Imported", "已导入";
    }
    Interface {
        Command => "command line", "命令行";
        Viewer => "viewer", "观察窗";
    }
    TroubleKind {
        OutOfBudget => "is out of budget", "的预算已用完";
        ApiError => "was hit by an API error", "遇到了 API 错误";
        WorktreeFailed => "cannot use its worktree", "无法使用它的工作树";
    }
    Strength {
        Inferred => "inferred", "推断";
        Measured => "measured", "实测";
        UserSaid => "said by you", "用户原话";
    }
}
