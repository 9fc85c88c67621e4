"""A trainer's saving and pushing: with a card, privately, and only the model's own files."""

import logging
from pathlib import Path
from typing import Any

from transformers import Trainer

from aura_qa.core.errors import InputError
from aura_qa.core.report import Table
from aura_qa.hub_cards.publishing import Pushed, create_repository, push
from aura_qa.trainers.config import EmotionRegularizedConfig
from aura_qa.trainers.reader_card import write_reader_card

logger = logging.getLogger(__name__)


class PublishingTrainer(Trainer):
    """A stock push uploads nearly all of the output folder, with its paths and pickles."""

    args: EmotionRegularizedConfig
    hub_model_id: Any

    def init_hf_repo(self, token: str | None = None, private: bool | None = None) -> None:
        if self.is_world_process_zero():
            name = self.args.hub_model_id or Path(str(self.args.output_dir)).resolve().name
            self.hub_model_id = create_repository(name, **self._access(token, private))

    def push_to_hub(  # type: ignore[override]
        self,
        commit_message: str | None = "End of training",
        *,
        token: str | None = None,
        revision: str | None = None,
        private: bool | None = None,
        license: str | None = None,
    ) -> Pushed | None:
        """Save the model and push it to `args.hub_model_id`. Other processes get None."""
        self.save_model(_internal_call=True)
        if not self.is_world_process_zero():
            return None
        self.init_hf_repo(token, private)
        return push(
            str(self.args.output_dir),
            str(self.hub_model_id),
            license=license,
            revision=revision or self.args.hub_revision,
            commit_message=commit_message,
            **self._access(token, private),
        )

    def create_model_card(self, folder: str | None = None) -> None:  # type: ignore[override]
        evaluations = [log for log in self.state.log_history if "eval_answer_loss" in log]
        names = ("step", "eval_answer_loss", "eval_token_accuracy", "eval_pair_ratio")
        rows = [[log.get(name) for name in names] for log in evaluations]
        write_reader_card(
            Path(folder or str(self.args.output_dir)),
            self.accelerator.unwrap_model(self.model).name_or_path,
            self.processing_class,
            self.args,
            steps=self.state.global_step,
            tables=[Table("On validation groups", names, rows)] if rows else [],
        )

    def _save(self, output_dir: str | None = None, state_dict: Any = None) -> None:
        super()._save(output_dir, state_dict)
        if self.args.should_save:
            self.create_model_card(output_dir)

    def _push_from_checkpoint(self, checkpoint_folder: str) -> None:
        if self.is_world_process_zero() and self.args.hub_strategy != "end":
            try:
                push(
                    checkpoint_folder,
                    str(self.hub_model_id),
                    revision=self.args.hub_revision,
                    commit_message=f"Training in progress, step {self.state.global_step}",
                    **self._access(None, None),
                )
            except InputError as error:
                logger.warning("Training goes on without this push. %s", error)

    def _finish_current_push(self) -> None:
        """No push runs in the background."""

    def _access(self, token: str | None, private: bool | None) -> dict[str, Any]:
        private = self.args.hub_private_repo if private is None else private
        return {"token": token or self.args.hub_token, "private": private is not False}
