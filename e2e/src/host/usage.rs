//! What a process has taken from the machine, as Linux tells it.

use std::time::Duration;

use super::Process;

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub resident_mib: f64,
    /// The part of that which isn't the program's own file: the heap and the stacks.
    pub heap_mib: f64,
    pub peak_mib: f64,
    pub cpu: Duration,
}

impl Usage {
    pub fn of(process: &Process) -> Usage {
        assert_eq!(process.exit_status(), None, "the process has ended:\n{}", process.log_tail());
        let read =
            |file| std::fs::read_to_string(format!("/proc/{}/{file}", process.id())).expect("Linux's /proc");
        let (status, stat) = (read("status"), read("stat"));
        let number = |text: &str| text.parse::<u64>().expect("a number");
        let mib = |field| {
            let value = status.lines().find_map(|line| line.strip_prefix(field)).expect("a field of status");
            number(value.trim_end_matches("kB").trim()) as f64 / 1024.0
        };
        // User and system time, in hundredths of a second, counted from the end of the program's name.
        let ticks: u64 =
            stat.rsplit(") ").next().expect("a name").split(' ').skip(11).take(2).map(number).sum();
        Usage {
            resident_mib: mib("VmRSS:"),
            heap_mib: mib("RssAnon:"),
            peak_mib: mib("VmHWM:"),
            cpu: Duration::from_millis(ticks * 10),
        }
    }
}
