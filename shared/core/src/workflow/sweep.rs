//! What the sweep makes of the things that no Node shows: open lifecycle actions, and free addresses.

use crate::model::{Address, Hook, HookSpec, Lifecycle, Transition};
use crate::report::{Kind, Metric, Report};
use crate::settings::AddressPool;
use crate::stored::notice::Cause;

/// Gives the hooks that may hold a member of the group. AWS says only that an instance waits, not for which hook.
pub fn open_hooks(group: &str, state: Lifecycle, declared: &[HookSpec]) -> Vec<Cause> {
    let cause = |spec: &HookSpec| {
        let warm = state == Lifecycle::WarmWait;
        let hook = Hook { group: group.to_owned(), name: spec.name.clone(), token: None, warm };
        match (spec.transition, state) {
            (Transition::Terminate, Lifecycle::TerminateWait) => Some(Cause::TerminateHook { hook }),
            (Transition::Launch, Lifecycle::LaunchWait | Lifecycle::WarmWait) => Some(Cause::LaunchHook { hook }),
            _ => None,
        }
    };
    declared.iter().filter_map(cause).collect()
}

pub fn count_free_addresses(pools: &[AddressPool], addresses: &[Address]) -> Vec<Report> {
    let count = |(index, pool): (usize, &AddressPool)| {
        let free = addresses.iter().filter(|address| pool.has(address) && address.is_free()).count();
        let mut report = Report::new(Kind::FreeAddresses, format!("free addresses in pool {pool}: {free}"));
        report.count(Metric::FreeAddresses(index), free);
        report
    };
    pools.iter().enumerate().map(count).collect()
}
