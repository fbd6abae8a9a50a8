"""Objects in S3, or in any store that speaks its protocol.

boto3 finds the credentials, the region and the endpoint, as it does for the AWS command line. polars is handed the
same ones, and fetches the parts of a Parquet file that a query needs. No message here quotes the server or the
library, since both may repeat a credential.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import Any, BinaryIO

import polars as pl

from sysprof.errors import Error
from sysprof.text import printable

_SCHEME = "s3://"
_SETTINGS = "Check AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and AWS_ENDPOINT_URL."


def is_url(path: str) -> bool:
    if re.match(rf"{_SCHEME}([^/]*@|[^/:]*:.*@)", path):
        raise Error(f"An s3:// URL must not hold credentials, so this one is not shown. {_SETTINGS}")
    return path.startswith(_SCHEME)


def children(url: str, beginning: str = "") -> list[str]:
    """The names directly below a folder that have this beginning. That of a folder ends in a slash."""
    bucket, key = _split(url)
    folder = key and f"{key}/"
    with _explained(url):
        pages = (
            _client().get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=folder + beginning, Delimiter="/")
        )
        keys = list(pages.search("[CommonPrefixes[].Prefix, Contents[].Key][]"))
    return sorted(found.removeprefix(folder) for found in keys if found and found != folder)


def exists(url: str) -> bool:
    """Whether this is an object. It needs no right to list the bucket."""
    bucket, key = _split(url)
    with _explained(url):
        from botocore.exceptions import ClientError

        try:
            return bool(key and _client().head_object(Bucket=bucket, Key=key))
        except ClientError as error:
            # Whoever may not list a bucket is told 403 of a missing object. Reading it then gives the true cause.
            if error.response["Error"]["Code"] in ("403", "404"):
                return False
            raise


@contextmanager
def opened(url: str) -> Iterator[BinaryIO]:
    bucket, key = _split(url)
    with _explained(url), closing(_client().get_object(Bucket=bucket, Key=key)["Body"]) as body:
        yield body


def scan_parquet(url: str) -> pl.LazyFrame:
    with _explained(url):
        session, client = _connection(_settings())
        has_credentials = session.get_credentials() is not None
    options = {"aws_region": client.meta.region_name.replace("aws-global", "us-east-1")}
    if not client.meta.endpoint_url.endswith(".amazonaws.com"):
        options |= {"aws_endpoint_url": client.meta.endpoint_url, "aws_allow_http": "true"}
    if not has_credentials:
        options["aws_skip_signature"] = "true"
    return pl.scan_parquet(
        url, glob=False, hive_partitioning=False, storage_options=options,
        credential_provider=_credentials if has_credentials else None,
    )  # fmt: skip


def _credentials() -> tuple[dict[str, str], int]:
    """In the form that polars wants. It asks again when they expire, and boto3 renews those that are temporary."""
    keys = _connection(_settings())[0].get_credentials().get_frozen_credentials()
    values = {"aws_access_key_id": keys.access_key, "aws_secret_access_key": keys.secret_key}
    return values | ({"aws_session_token": keys.token} if keys.token else {}), int(time.time()) + 60


def _split(url: str) -> tuple[str, str]:
    bucket, _, key = url.removeprefix(_SCHEME).partition("/")
    return bucket, key.rstrip("/")


def _settings() -> tuple[tuple[str, str], ...]:
    return tuple(item for item in os.environ.items() if item[0].startswith("AWS_"))


def _client() -> Any:
    return _connection(_settings())[1]


@lru_cache(1)
def _connection(_settings: object) -> tuple[Any, Any]:
    """A session and its client, made anew when the settings change. Without credentials only public data is read."""
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config

    session = boto3.Session()
    return session, session.client(
        "s3", config=Config(signature_version=None if session.get_credentials() else UNSIGNED)
    )


@contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        import boto3  # noqa: F401
        from botocore import exceptions
    except ImportError:
        raise Error("Reading from S3 needs boto3. Install it with: pip install 'sysprof[fleet]'") from None
    cannot = f"Cannot read {printable(url)}"
    try:
        yield
    except exceptions.ClientError as error:
        code = printable(str(error.response["Error"].get("Code")))[:40]
        if code in ("NoSuchKey", "NoSuchBucket"):
            raise Error(f"{printable(url)} does not exist. Check the URL, and AWS_ENDPOINT_URL.") from None
        raise Error(f"{cannot}: the server answered {code}. {_SETTINGS}") from None
    except exceptions.ParamValidationError:
        raise Error(f"{printable(url)} names no bucket and object. Write s3://BUCKET/PATH.") from None
    except (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError):
        raise Error(f"{cannot}: the server cannot be reached. Check the network, and AWS_ENDPOINT_URL.") from None
    except (exceptions.BotoCoreError, ValueError) as error:
        raise Error(f"{cannot}: the AWS settings are wrong ({type(error).__name__}). {_SETTINGS}") from None
