//! All the processes below a keeper, also those that have left their parents.

#[cfg(unix)]
pub use unix::{begin, end, wait};
#[cfg(windows)]
pub use windows::{begin, end, wait};

#[cfg(unix)]
mod unix {
    use std::{
        fs, io,
        os::unix::process::ExitStatusExt,
        process::{Child, ExitStatus},
        time::Duration,
    };

    use rustix::process::WaitOptions;
    use sysinfo::{
        Pid, Process, ProcessRefreshKind, ProcessStatus, RefreshKind, Signal, System, UpdateKind,
    };

    const POLL_INTERVAL: Duration = Duration::from_millis(50);
    /// For this many polls a process may end by itself. After that it is killed.
    const GRACE_POLLS: u32 = 30;
    /// After this many polls, a process that cannot be killed is left alone.
    const MAX_POLLS: u32 = 60;
    const _: () = assert!(GRACE_POLLS < MAX_POLLS, "a process that ignores SIGTERM must be killed");

    /// Makes this process the leader of a session, and on Linux the parent of every orphan below it.
    pub fn begin() -> io::Result<()> {
        rustix::process::setsid()?;
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        Ok(())
    }

    /// Waits for the worker, and reaps the orphans that end meanwhile.
    pub fn wait(worker: Child) -> io::Result<ExitStatus> {
        loop {
            if let Some((pid, status)) = rustix::process::wait(WaitOptions::empty())?
                && pid == rustix::process::Pid::from_child(&worker)
            {
                return Ok(ExitStatus::from_raw(status.as_raw()));
            }
        }
    }

    /// Ends all that descend from `keeper`, from its session or from a process with the worker's id in
    /// its environment, but not the keeper. The last is for orphans whose keeper could not adopt them.
    pub fn end(keeper: u32, worker: &str) {
        let mark = format!("WAYSTATION_SESSION_ID={worker}");
        let keeper = Pid::from_u32(keeper);
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        // Ending a parent must not hide its children.
        let mut known = Vec::new();
        for poll in 0..MAX_POLLS {
            let system = System::new_with_specifics(RefreshKind::nothing().with_processes(wanted));
            let is_ours = |process: &Process| {
                process.pid() == keeper
                    || process.session_id() == Some(keeper)
                    || process.environ().iter().any(|entry| *entry == *mark)
                    || known.contains(&(process.pid(), process.start_time()))
            };
            let is_below = |process: &&Process| {
                process.pid() != keeper
                    && process.status() != ProcessStatus::Zombie
                    && lineage(&system, process).any(is_ours)
            };
            let mut left: Vec<_> = system.processes().values().filter(is_below).collect();
            if left.is_empty() {
                return;
            }

            // A shell that sees its command end or stop goes on to the next one. So parents get each
            // signal before their children.
            left.sort_by_cached_key(|process| lineage(&system, process).count());
            match poll {
                0 => ask_to_end(&left),
                GRACE_POLLS.. => signal_each(&left, |_| Signal::Kill),
                _ => {}
            }
            known = left.iter().map(|process| (process.pid(), process.start_time())).collect();
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// All are stopped meanwhile, or a client could end a command before its shell has been asked.
    fn ask_to_end(processes: &[&Process]) {
        signal_each(processes, |_| Signal::Stop);
        // An interactive shell ignores SIGTERM, and ends on a hang-up.
        signal_each(processes, |it| if ignores_term(it) { Signal::Hangup } else { Signal::Term });
        signal_each(processes, |_| Signal::Continue);
    }

    fn signal_each(processes: &[&Process], signal: impl Fn(&Process) -> Signal) {
        for process in processes {
            process.kill_with(signal(process));
        }
    }

    /// Only Linux tells.
    fn ignores_term(process: &Process) -> bool {
        let status = fs::read_to_string(format!("/proc/{}/status", process.pid()));
        let ignored = status.ok().and_then(|status| {
            let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
            u128::from_str_radix(mask.trim(), 16).ok()
        });
        let term = 1 << (rustix::process::Signal::TERM.as_raw() - 1);
        ignored.is_some_and(|mask| mask & term != 0)
    }

    /// The process and its ancestors. The bound is for a cycle, which a reused id can make.
    fn lineage<'a>(system: &'a System, process: &'a Process) -> impl Iterator<Item = &'a Process> {
        std::iter::successors(Some(process), |child| system.process(child.parent()?))
            .take(system.processes().len())
    }
}

#[cfg(windows)]
mod windows {
    use std::{
        io,
        process::{Child, ExitStatus},
        ptr::null,
    };

    use windows_sys::Win32::System::{
        JobObjects::{
            AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
            JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation,
            SetInformationJobObject,
        },
        Threading::GetCurrentProcess,
    };

    /// Puts this process into a job that nothing can leave, and that ends when this process does.
    pub fn begin() -> io::Result<()> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        let class = JobObjectExtendedLimitInformation;
        let size = size_of_val(&limits) as u32;
        // SAFETY: `limits` is of the type that `class` names, and outlives the call. The handle is never closed.
        let is_in = unsafe {
            let job = CreateJobObjectW(null(), null());
            !job.is_null()
                && SetInformationJobObject(job, class, (&raw const limits).cast(), size) != 0
                && AssignProcessToJobObject(job, GetCurrentProcess()) != 0
        };
        if !is_in {
            return Err(io::Error::last_os_error());
        }
        Ok(())
    }

    pub fn wait(mut worker: Child) -> io::Result<ExitStatus> {
        worker.wait()
    }

    /// The system does it, as the keeper exits.
    pub fn end(_keeper: u32, _worker: &str) {}
}
