from conductor.model.hosts.views import HostView


def next_steps(host: HostView) -> list[str]:
    return host.drain_advice
