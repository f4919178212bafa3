//! What happens in one run, as a value that can be generated and shrunk.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// Steps fall within this many seconds.
pub const STEPS_END: u64 = 120;
/// After this many seconds everything behaves.
pub const FAULTS_END: u64 = 160;
/// Of the cluster's own. One more belongs to another cluster.
pub const MACHINES: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct History {
    /// Decides latencies, and which calls the faults hit.
    pub dice: u64,
    pub features: Features,
    pub faults: Faults,
    /// How many machines run at the start. The others can be launched.
    pub running: usize,
    pub pool_size: usize,
    /// The second, the machine, and what happens to it.
    pub steps: Vec<(u64, usize, Step)>,
}

#[derive(Clone, Copy, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent switches")]
pub struct Features {
    pub no_load_balancers: bool,
    pub no_fencing: bool,
    pub repair: bool,
    pub force_at_deadline: bool,
    pub drain_on_lost_address: bool,
    pub warnings_are_queued: bool,
}

/// Each in percent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Faults {
    pub events_dropped: u8,
    /// Delayed, and so reordered, or sent twice.
    pub events_disturbed: u8,
    /// Before or after they take effect, or by never answering.
    pub calls_failed: u8,
    pub reads_stale: u8,
    pub passes_killed: u8,
    /// Of Node patches that a kubelet's own write comes just ahead of.
    pub races: u8,
    /// Of writes to Nodes and pods that an admission webhook delays, by up to 14 s.
    pub writes_delayed: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Launch {
        hook: bool,
        joins_after: u64,
    },
    SpotWarning {
        terminates: bool,
    },
    /// A spot warning for every machine at once.
    Storm,
    Rebalance,
    TerminateHook {
        warm: bool,
    },
    Stop {
        hibernate: bool,
    },
    Start,
    Terminate,
    Sicken,
    LoseAddress,
    ScheduleMaintenance,
    CancelMaintenance,
    /// A budget allows nothing for this many seconds.
    BlockEvictions(u64),
    /// The group's tag now declares this value, or no taint.
    Declare(Option<u8>),
    Foreign(Edit),
}

/// What other writers do to a Node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    AddTaint(u8),
    /// With the key and effect that the pool declares.
    AddPoolTaint,
    RemovePoolTaint,
    Cordon,
    Exclude,
    AutoscalerTakes,
    AutoscalerLetsGo,
    /// By the kubelet.
    CorruptRecord,
    /// By the kubelet: the label of the next machine.
    ForgeLabel,
}

pub fn edits() -> impl Strategy<Value = Edit> {
    use Edit::{
        AddPoolTaint, AutoscalerLetsGo, AutoscalerTakes, Cordon, CorruptRecord, Exclude, ForgeLabel, RemovePoolTaint,
    };
    prop_oneof![
        1 => (0..3_u8).prop_map(Edit::AddTaint),
        4 => select(vec![
            AddPoolTaint, RemovePoolTaint, Cordon, Exclude, AutoscalerTakes, AutoscalerLetsGo, CorruptRecord, ForgeLabel,
        ]),
    ]
}

fn steps() -> impl Strategy<Value = Step> {
    use Step::{CancelMaintenance, LoseAddress, Rebalance, ScheduleMaintenance, Sicken, Storm, Terminate};
    prop_oneof![
        3 => (any::<bool>(), 5..40_u64).prop_map(|(hook, joins_after)| Step::Launch { hook, joins_after }),
        2 => any::<bool>().prop_map(|terminates| Step::SpotWarning { terminates }),
        2 => any::<bool>().prop_map(|warm| Step::TerminateHook { warm }),
        2 => prop::bool::weighted(0.2).prop_map(|hibernate| Step::Stop { hibernate }),
        1 => Just(Storm),
        3 => Just(Step::Start),
        5 => select(vec![Rebalance, Terminate, Sicken, LoseAddress, ScheduleMaintenance, CancelMaintenance]),
        1 => (10..200_u64).prop_map(Step::BlockEvictions),
        1 => prop::option::of(0..3_u8).prop_map(Step::Declare),
        4 => edits().prop_map(Step::Foreign),
    ]
}

fn faults(most_failed: u8, most_raced: u8) -> impl Strategy<Value = Faults> {
    let delayed = prop_oneof![2 => Just(0), 1 => 0..=100_u8];
    (0..60_u8, 0..60_u8, 0..most_failed, 0..40_u8, 0..25_u8, 0..most_raced, delayed).prop_map(
        |(events_dropped, events_disturbed, calls_failed, reads_stale, passes_killed, races, writes_delayed)| Faults {
            events_dropped,
            events_disturbed,
            calls_failed,
            reads_stale,
            passes_killed,
            races,
            writes_delayed,
        },
    )
}

pub fn histories() -> impl Strategy<Value = History> {
    let rarely = || prop::bool::weighted(0.15);
    let features = (rarely(), rarely(), any::<[bool; 4]>()).prop_map(
        |(no_load_balancers, no_fencing, [repair, force_at_deadline, drain_on_lost_address, warnings_are_queued])| {
            Features {
                no_load_balancers,
                no_fencing,
                repair: repair && !no_fencing,
                force_at_deadline,
                drain_on_lost_address,
                warnings_are_queued,
            }
        },
    );
    // Order and speed are promised only while nothing fails, so some histories are calm. In some, most calls go wrong,
    // which finds what takes several failures in a row.
    let faults = prop_oneof![1 => Just(Faults::default()), 3 => faults(30, 40), 1 => faults(60, 80)];
    let steps = vec((0..STEPS_END, 0..=MACHINES, steps()), 1..14);
    (any::<u64>().no_shrink(), features, faults, 1..=MACHINES, 1..=MACHINES, steps).prop_map(
        |(dice, features, faults, running, pool_size, steps)| History {
            dice,
            features,
            faults,
            running,
            pool_size,
            steps,
        },
    )
}
