"""The words of a RayJob's spec and status. Its fields are text, since a stored object may hold any other."""

from enum import StrEnum


class State(StrEnum):
    """`status.jobDeploymentStatus`."""

    NEW = ""
    INITIALIZING = "Initializing"
    WAITING = "Waiting"
    RUNNING = "Running"
    SUSPENDING = "Suspending"
    SUSPENDED = "Suspended"
    RETRYING = "Retrying"
    COMPLETE = "Complete"
    FAILED = "Failed"
    VALIDATION_FAILED = "ValidationFailed"


class RayStatus(StrEnum):
    """`status.jobStatus`, which is empty until Ray has reported the job."""

    PENDING = "PENDING"
    RUNNING = "RUNNING"
    STOPPED = "STOPPED"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"


class Cause(StrEnum):
    """`status.reason`."""

    NONE = ""
    SUBMISSION_FAILED = "SubmissionFailed"
    APP_FAILED = "AppFailed"
    DEADLINE = "DeadlineExceeded"
    PRE_RUNNING_DEADLINE = "PreRunningDeadlineExceeded"
    GRACE_EXCEEDED = "JobDeploymentStatusTransitionGracePeriodExceeded"
    SILENCE = "JobStatusCheckTimeoutExceeded"
    VALIDATION_FAILED = "ValidationFailed"
    GANG_TIMEOUT = "ResourceReservationTimeout"


class Mode(StrEnum):
    """`spec.submissionMode`."""

    K8S_JOB = "K8sJobMode"
    HTTP = "HTTPMode"
    INTERACTIVE = "InteractiveMode"
    SIDECAR = "SidecarMode"


class Policy(StrEnum):
    """What is deleted after a job, weakest first."""

    NONE = "DeleteNone"
    WORKERS = "DeleteWorkers"
    CLUSTER = "DeleteCluster"
    SELF = "DeleteSelf"


ACTIVE = (RayStatus.PENDING, RayStatus.RUNNING)
TERMINAL = (RayStatus.SUCCEEDED, RayStatus.FAILED, RayStatus.STOPPED)
FINISHED = (State.COMPLETE, State.FAILED)
POLICIES = tuple(Policy)
