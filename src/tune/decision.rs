//! The rules that decide a round, and that choose the best skill.

use crate::domain::{Skill, StratifiedMean};
use crate::record::tuning::{Proposal, RoundDiagnostics, RoundOutcome};

#[derive(Debug, PartialEq)]
pub struct Decision {
    pub outcome: RoundOutcome,
    pub explanation: String,
}

#[derive(Debug, PartialEq)]
pub struct BestSkill {
    /// The round that made the skill.
    pub round: u32,
    pub skill: Skill,
    pub held_out_score: f64,
}

/// Returns the skill of the latest round that kept its skill.
pub fn best_skill(decided: &[RoundDiagnostics]) -> Option<BestSkill> {
    let kept = decided.iter().rfind(|diagnostics| diagnostics.round.is_kept())?;
    Some(BestSkill { round: kept.round.round, skill: kept.skill.clone()?, held_out_score: kept.round.held_out_score? })
}

/// Decides round 0, which only measures the first skill.
pub fn baseline(score: f64) -> Decision {
    let explanation = format!("the first skill scores {score:.6} on the held-out tasks");
    Decision { outcome: RoundOutcome::Baseline, explanation }
}

/// Decides a round whose candidate needs no measuring: there are no edits, or they give a skill that has been measured.
pub fn without_measuring(
    proposal: Option<&Proposal>,
    candidate: &Skill,
    decided: &[RoundDiagnostics],
) -> Option<Decision> {
    if proposal.is_none_or(|proposal| proposal.edits.is_empty()) {
        let explanation = "the optimizer answered that it would change nothing".into();
        return Some(Decision { outcome: RoundOutcome::NoEdits, explanation });
    }
    // Measuring a skill again would only give noise a second chance.
    let is_same = |skill: &Skill| skill.section() == candidate.section();
    let earlier = decided.iter().find(|diagnostics| diagnostics.skill.as_ref().is_some_and(is_same))?;
    let explanation = format!("the edits give the skill of round {}", earlier.round.round);
    Some(Decision { outcome: RoundOutcome::AlreadyTried, explanation })
}

/// Decides a round by its held-out scores. They are normalised, so higher is better on every task.
pub fn by_score(candidate: &StratifiedMean, best: &StratifiedMean) -> Decision {
    let (score, to_beat) = (candidate.value, best.value);
    let (outcome, verb) = match candidate.is_clearly_above(best, 1) {
        true => (RoundOutcome::Accepted, "is clearly above"),
        false if score > to_beat => (RoundOutcome::Rejected, "is within noise of"),
        false => (RoundOutcome::Rejected, "is not above"),
    };
    let digits = if score != to_beat && (score - to_beat).abs() < 1e-5 { 13 } else { 6 };
    Decision { outcome, explanation: format!("the held-out score {score:.digits$} {verb} {to_beat:.digits$}") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Sample;
    use crate::record::tuning::RoundOutcome::{Accepted, AlreadyTried, Baseline, NoEdits, Rejected};
    use crate::record::tuning::{Edit, Round};

    fn skill(text: &str) -> Skill {
        Skill::new(text).unwrap()
    }

    fn rounds() -> Vec<RoundDiagnostics> {
        let measured = [(Baseline, "first", 0.1), (Accepted, "better", 0.5), (Rejected, "worse", 0.2)];
        let round = |(round, (outcome, text, score))| RoundDiagnostics {
            round: Round { round, outcome: Some(outcome), held_out_score: Some(score), ..Round::default() },
            skill: Some(skill(text)),
            ..RoundDiagnostics::default()
        };
        (0..).zip(measured).map(round).collect()
    }

    #[test]
    fn the_best_skill_is_the_latest_that_was_kept() {
        let rounds = rounds();
        assert_eq!(best_skill(&[]), None);
        assert_eq!(best_skill(&rounds[..1]), Some(BestSkill { round: 0, skill: skill("first"), held_out_score: 0.1 }));
        assert_eq!(best_skill(&rounds), Some(BestSkill { round: 1, skill: skill("better"), held_out_score: 0.5 }));
    }

    #[test]
    fn only_a_new_skill_is_measured() {
        let decide = |edits: &[Edit], candidate| {
            let proposal = Proposal { reasoning: String::new(), edits: edits.to_vec() };
            without_measuring(Some(&proposal), &skill(candidate), &rounds())
        };
        let edits = [Edit::Delete { old: "a".into() }];
        assert_eq!(decide(&[], "better").unwrap().outcome, NoEdits);
        assert_eq!(decide(&edits, "new"), None);
        let again = Decision { outcome: AlreadyTried, explanation: "the edits give the skill of round 2".into() };
        assert_eq!(decide(&edits, "\nworse\n\n"), Some(again));
    }

    fn decide(scores: [f64; 3], to_beat: [f64; 3]) -> Decision {
        let [candidate, best] = [scores, to_beat].map(|scores| StratifiedMean::of(vec![Sample::of(&scores)]).unwrap());
        by_score(&candidate, &best)
    }

    #[test]
    fn only_a_gain_beyond_rounding_and_noise_is_kept() {
        for (score, to_beat) in [(0.1 + 0.2 + 0.3, 0.3 + 0.2 + 0.1), (0.0, 0.0), (-2.0, -1.0), (1e-12, 0.0)] {
            assert_eq!(decide([score; 3], [to_beat; 3]).outcome, Rejected, "{score} against {to_beat}");
        }
        assert_eq!(decide([2.0, 3.0, 4.0], [1.0, 2.0, 3.0]).outcome, Rejected);
        assert_eq!(decide([5.0, 6.0, 7.0], [1.0, 2.0, 3.0]).outcome, Accepted);
        assert_eq!([decide([1e-6; 3], [0.0; 3]).outcome, decide([-1.0; 3], [-2.0; 3]).outcome], [Accepted; 2]);
    }

    #[test]
    fn the_explanation_has_the_digits_that_tell_the_scores_apart() {
        assert_eq!(decide([0.5; 3], [0.5; 3]).explanation, "the held-out score 0.500000 is not above 0.500000");
        let tiny = decide([1e-12; 3], [0.0; 3]).explanation;
        assert_eq!(tiny, "the held-out score 0.0000000000010 is within noise of 0.0000000000000");
    }
}
