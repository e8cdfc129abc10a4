import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import toolhub.models.fields
import toolhub.models.jobs


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Installation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.BigIntegerField(default=0)),
                ("key_check", models.TextField(blank=True)),
                ("home_id", models.CharField(blank=True, max_length=32)),
            ],
        ),
        migrations.CreateModel(
            name="LoginAttempt",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(auto_now_add=True, db_index=True)),
                ("account", models.CharField(max_length=64)),
                ("address", models.CharField(max_length=64)),
            ],
        ),
        migrations.CreateModel(
            name="Source",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=50)),
                ("kind", models.CharField(max_length=50)),
                ("prefix", models.CharField(blank=True, max_length=30)),
                ("enabled", models.BooleanField(default=True)),
                ("config", toolhub.models.fields.JsonText(default=dict)),
                ("revision", models.PositiveIntegerField(default=0)),
                ("whose", models.CharField(blank=True, max_length=10)),
                ("signs_in", models.BooleanField(default=False)),
                ("from_manifest", models.BooleanField(default=False)),
                ("loaded_at", models.DateTimeField(blank=True, null=True)),
                ("refreshed_at", models.DateTimeField(blank=True, null=True)),
                ("problem", models.TextField(blank=True)),
                ("checked_at", models.DateTimeField(blank=True, null=True)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("name", models.CharField(max_length=300, primary_key=True, serialize=False)),
                ("slots", models.PositiveIntegerField()),
                ("seen_at", models.DateTimeField()),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("provisioning", models.BooleanField(default=False)),
                ("name", models.CharField(max_length=100)),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("hint", models.CharField(max_length=12)),
                ("tools", toolhub.models.fields.JsonText(blank=True, default=list)),
                ("read_only", models.BooleanField(default=False)),
                ("tool_mode", models.CharField(blank=True, max_length=10)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("expires_at", models.DateTimeField(blank=True, null=True)),
                ("revoked_at", models.DateTimeField(blank=True, null=True)),
                ("last_used_at", models.DateTimeField(blank=True, null=True)),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="keys",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "key",
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Consent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("client_id", models.CharField(max_length=255)),
                ("destination", models.TextField()),
                ("code_digest", models.CharField(max_length=64, unique=True)),
                ("token_family", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("renewed_at", models.DateTimeField(blank=True, null=True)),
                (
                    "key",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="consent", to="toolhub.apikey"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Tenant",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("slug", models.SlugField(unique=True)),
                ("name", models.CharField(max_length=200)),
                ("instructions", models.TextField(blank=True)),
                ("rate_limit", models.CharField(default="6000/minute", max_length=30)),
                ("daily_quota", models.PositiveIntegerField(blank=True, null=True)),
                ("tool_mode", models.CharField(default="list", max_length=10)),
                ("approval", toolhub.models.fields.JsonText(blank=True, default=list)),
                ("notice_tool", models.TextField(blank=True)),
                ("notice_arguments", toolhub.models.fields.JsonText(blank=True, default=dict)),
                ("suspended", models.BooleanField(default=False)),
                ("from_manifest", models.BooleanField(default=False)),
                ("declared", toolhub.models.fields.JsonText(blank=True, default=dict)),
                ("version", models.BigIntegerField(default=0)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("deleted_at", models.DateTimeField(blank=True, null=True)),
                ("follows", models.ManyToManyField(blank=True, related_name="followers", to="toolhub.source")),
            ],
            options={
                "ordering": ["slug"],
            },
        ),
        migrations.AddField(
            model_name="source",
            name="tenant",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="sources",
                to="toolhub.tenant",
            ),
        ),
        migrations.CreateModel(
            name="SandboxRoot",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=50)),
                ("path", models.TextField(blank=True)),
                ("writable", models.BooleanField(default=False)),
                ("deny", toolhub.models.fields.JsonText(blank=True, default=list)),
                ("extensions", toolhub.models.fields.JsonText(blank=True, default=list)),
                ("max_file_bytes", models.PositiveBigIntegerField(blank=True, null=True)),
                ("quota_bytes", models.PositiveBigIntegerField(blank=True, null=True)),
                ("allow_overlap", models.BooleanField(default=False)),
                ("from_manifest", models.BooleanField(default=False)),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="roots", to="toolhub.tenant"
                    ),
                ),
            ],
            options={
                "verbose_name": "root",
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="QuotaUse",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("calls", models.PositiveBigIntegerField(default=0)),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="toolhub.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Membership",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "role",
                    models.CharField(
                        choices=[("admin", "Admin"), ("member", "Member")], default="member", max_length=10
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="memberships", to="toolhub.tenant"
                    ),
                ),
            ],
            options={
                "verbose_name": "member",
            },
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=toolhub.models.jobs.new_job_id, max_length=32, primary_key=True, serialize=False
                    ),
                ),
                ("principal", toolhub.models.fields.JsonText()),
                ("tool", models.TextField()),
                ("arguments", toolhub.models.fields.JsonText(blank=True, null=True)),
                ("read_only", models.BooleanField()),
                ("call_id", models.BigIntegerField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting for approval"),
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("progress", models.TextField(blank=True)),
                ("host", toolhub.models.fields.JsonText(default=dict)),
                ("questions", toolhub.models.fields.JsonText(default=dict)),
                ("answers", toolhub.models.fields.JsonText(default=dict)),
                ("preview", models.TextField(blank=True)),
                ("approved_by", models.TextField(blank=True)),
                ("result", toolhub.models.fields.JsonText(blank=True, null=True)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("worker", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("started_at", models.DateTimeField(blank=True, null=True)),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                ("deadline", models.DateTimeField()),
                ("seen_at", models.DateTimeField()),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="jobs",
                        to="toolhub.tenant",
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="Invitation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                ("role", models.CharField(choices=[("admin", "Admin"), ("member", "Member")], max_length=10)),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("expires_at", models.DateTimeField()),
                (
                    "inviter",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="invitations", to="toolhub.tenant"
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Credential",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("ciphertext", models.TextField()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("renewing_until", models.DateTimeField(blank=True, null=True)),
                ("lapsed", models.BooleanField(default=False)),
                (
                    "membership",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="credentials",
                        to="toolhub.membership",
                    ),
                ),
                (
                    "source",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="credentials", to="toolhub.source"
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="credentials",
                        to="toolhub.tenant",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Change",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(auto_now_add=True)),
                ("actor", models.TextField()),
                (
                    "door",
                    models.CharField(
                        choices=[
                            ("admin", "Admin"),
                            ("api", "API"),
                            ("manifest", "Manifest"),
                            ("command", "Command"),
                            ("member", "Members' site"),
                            ("system", "System"),
                        ],
                        max_length=10,
                    ),
                ),
                ("action", models.CharField(max_length=20)),
                ("subject", models.TextField()),
                ("details", toolhub.models.fields.JsonText(blank=True, default=dict)),
                (
                    "tenant",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="changes",
                        to="toolhub.tenant",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Call",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("caller", models.TextField(blank=True)),
                ("tool", models.TextField(blank=True)),
                ("arguments", models.TextField(blank=True)),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("ok", "OK"),
                            ("error", "Tool error"),
                            ("failed", "Internal error"),
                            ("cancelled", "Cancelled"),
                            ("started", "Started; no outcome yet"),
                            ("invalid", "Refused: malformed"),
                            ("denied", "Refused: not allowed"),
                            ("limited", "Refused: over a limit"),
                            ("unauthorized", "Refused: no valid key"),
                        ],
                        max_length=12,
                    ),
                ),
                ("message", models.TextField(blank=True)),
                ("duration_ms", models.FloatField(default=0)),
                ("count", models.PositiveIntegerField(default=1)),
                ("parent_id", models.BigIntegerField(blank=True, null=True)),
                (
                    "key",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="calls",
                        to="toolhub.apikey",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="calls",
                        to="toolhub.tenant",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.AddField(
            model_name="apikey",
            name="tenant",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="keys",
                to="toolhub.tenant",
            ),
        ),
        migrations.CreateModel(
            name="Tool",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200)),
                ("public_name", models.CharField(max_length=60)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("active", "Active"),
                            ("held", "Held until accepted"),
                            ("gone", "No longer at its source"),
                        ],
                        default="active",
                        max_length=10,
                    ),
                ),
                ("definition", toolhub.models.fields.JsonText(blank=True, null=True)),
                ("proposed", toolhub.models.fields.JsonText(blank=True, null=True)),
                ("description", models.TextField(blank=True)),
                ("read_only", models.BooleanField(default=False)),
                (
                    "source",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tools", to="toolhub.source"
                    ),
                ),
            ],
            options={
                "ordering": ["source_id", "id"],
            },
        ),
        migrations.CreateModel(
            name="Grant",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("enabled", models.BooleanField(default=True)),
                ("name", models.CharField(blank=True, max_length=60)),
                ("description", models.TextField(blank=True)),
                ("rate_limit", models.CharField(blank=True, max_length=30)),
                ("slow", models.BooleanField(default=False)),
                ("approval", models.BooleanField(default=False)),
                ("pinned", models.BooleanField(default=False)),
                ("examples", toolhub.models.fields.JsonText(blank=True, default=list)),
                ("fixed_arguments", toolhub.models.fields.JsonText(blank=True, default=dict)),
                ("from_manifest", models.BooleanField(default=False)),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="grants", to="toolhub.tenant"
                    ),
                ),
                (
                    "tool",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="grants", to="toolhub.tool"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("span", models.IntegerField(choices=[(3600, "Hour"), (86400, "Day")])),
                ("start", models.BigIntegerField()),
                ("tool", models.TextField(blank=True)),
                ("calls", models.BigIntegerField()),
                ("errors", models.BigIntegerField()),
                ("refused", models.BigIntegerField()),
                ("total_ms", models.FloatField()),
                ("slowest_ms", models.FloatField()),
                (
                    "tenant",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="usage",
                        to="toolhub.tenant",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Identity",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("issuer", models.TextField()),
                ("subject", models.CharField(max_length=255)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="identities",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("issuer", "subject"), name="one_account_for_an_identity")
                ],
            },
        ),
        migrations.CreateModel(
            name="Secret",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200)),
                ("ciphertext", models.TextField()),
                ("updated_at", models.DateTimeField(auto_now=True)),
                (
                    "source",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="secrets", to="toolhub.source"
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
                "constraints": [models.UniqueConstraint(fields=("source", "name"), name="one_secret_of_a_name")],
            },
        ),
        migrations.AddConstraint(
            model_name="source",
            constraint=models.UniqueConstraint(fields=("tenant", "name"), name="one_source_of_a_name"),
        ),
        migrations.AddConstraint(
            model_name="source",
            constraint=models.UniqueConstraint(
                condition=models.Q(("tenant", None)), fields=("name",), name="one_platform_source_of_a_name"
            ),
        ),
        migrations.AddConstraint(
            model_name="sandboxroot",
            constraint=models.UniqueConstraint(fields=("tenant", "name"), name="one_root_of_a_name"),
        ),
        migrations.AddConstraint(
            model_name="quotause",
            constraint=models.UniqueConstraint(fields=("tenant", "day"), name="one_quota_use_a_day"),
        ),
        migrations.AddConstraint(
            model_name="membership",
            constraint=models.UniqueConstraint(fields=("tenant", "user"), name="one_membership"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["state", "tenant", "created_at"], name="job_by_state"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["tenant", "created_at"], name="job_by_tenant"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["created_at"], name="job_by_time"),
        ),
        migrations.AddConstraint(
            model_name="credential",
            constraint=models.UniqueConstraint(fields=("source", "membership"), name="one_credential_of_a_member"),
        ),
        migrations.AddConstraint(
            model_name="credential",
            constraint=models.UniqueConstraint(
                condition=models.Q(("membership", None)), fields=("source", "tenant"), name="one_credential_of_a_tenant"
            ),
        ),
        migrations.AddConstraint(
            model_name="credential",
            constraint=models.UniqueConstraint(
                condition=models.Q(("tenant", None)), fields=("source",), name="one_own_credential"
            ),
        ),
        migrations.AddIndex(
            model_name="change",
            index=models.Index(fields=["tenant", "id"], name="change_by_tenant"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["at"], name="call_by_time"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["tenant", "id"], name="call_by_tenant"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("parent_id__isnull", False)), fields=["parent_id"], name="call_by_parent"
            ),
        ),
        migrations.AddConstraint(
            model_name="tool",
            constraint=models.UniqueConstraint(fields=("source", "name"), name="one_tool_of_a_name"),
        ),
        migrations.AddConstraint(
            model_name="grant",
            constraint=models.UniqueConstraint(fields=("tenant", "tool"), name="one_grant_of_a_tool"),
        ),
        migrations.AddIndex(
            model_name="usage",
            index=models.Index(
                condition=models.Q(("span", 86400), ("tool", "")), fields=["start"], name="usage_of_tenants_by_day"
            ),
        ),
        migrations.AddConstraint(
            model_name="usage",
            constraint=models.UniqueConstraint(fields=("tenant", "span", "start", "tool"), name="one_sum"),
        ),
    ]
