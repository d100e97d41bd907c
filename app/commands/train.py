"""`shortlist train`."""

from app import terminal


def train() -> None:
    """Fit sources and rankers on the log, and serve the new model."""
    from app.home import Home
    from training.timeline import Timeline
    from training.trainer import train_model

    home = Home()
    with home.lock("train"):
        home.archive()
        model = train_model(Timeline(home.log.view(), home.event_types), home.config.training)
        home.registry.promote(home.registry.add(model, {}), automatic=True)
    terminal.note(f"Trained model {model.version}.")
